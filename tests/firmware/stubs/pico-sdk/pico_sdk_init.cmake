# A stub of the Pico SDK for the host, which enforces the order of its calls.
if(CMAKE_PROJECT_NAME)
  message(FATAL_ERROR "pico_sdk_init.cmake must be included before project()")
endif()

macro(pico_sdk_init)
  foreach(language C CXX ASM)
    if(NOT CMAKE_${language}_COMPILER_LOADED)
      message(FATAL_ERROR "pico_sdk_init() must follow a project() that enables ${language}")
    endif()
  endforeach()
  add_subdirectory("${PICO_SDK_PATH}" pico-sdk)
endmacro()
