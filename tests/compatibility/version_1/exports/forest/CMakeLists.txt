# add_subdirectory() of this folder gives a target owc::NAME for each export in it.
# Built on its own, it runs their self-tests under CTest. owc-embed wrote this file, and will not touch it again.
cmake_minimum_required(VERSION 3.16)
project(owc_exports LANGUAGES C)

if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR AND NOT CMAKE_CROSSCOMPILING)
  option(OWC_SELF_TESTS "Build each self-test as a program" ON)
  enable_testing()
endif()

get_filename_component(folder "${CMAKE_CURRENT_LIST_DIR}/" ABSOLUTE)
string(REGEX REPLACE "([][*?])" "[\\1]" folder "${folder}")
file(GLOB exports CONFIGURE_DEPENDS "${folder}/*.owc.cmake")
foreach(export IN LISTS exports)
  include("${export}")
endforeach()
