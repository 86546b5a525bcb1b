# A stub of ESP-IDF's first pass, for `cmake -P`. Registering a component ends the evaluation of its file.
macro(idf_component_register)
  set(is_registered TRUE)
  return()
endmacro()

set(CMAKE_BUILD_EARLY_EXPANSION 1)
include("${COMPONENT_DIR}/CMakeLists.txt")
if(NOT is_registered)
  message(FATAL_ERROR "${COMPONENT_DIR} did not call idf_component_register")
endif()
