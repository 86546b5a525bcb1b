# Bare-metal firmware for microbit, with every export in the folder above.
# owc-embed wrote the files in this folder, and will not touch them again.
#
#     cmake -S . -B build && cmake --build build
#     cmake -S . -B build -DOWC_QEMU=ON && cmake --build build --target qemu
cmake_minimum_required(VERSION 3.16)
set(CMAKE_TOOLCHAIN_FILE "${CMAKE_CURRENT_LIST_DIR}/toolchain.cmake" CACHE FILEPATH "")
project(firmware LANGUAGES C)

option(OWC_QEMU "Build for QEMU: end the emulator when done, and print no cycles" OFF)
set(OWC_TRANSMITTER "" CACHE STRING "The export that feeds the DAC. Default: the first transmitter")

add_compile_options(-O2 -g -Wall -Wextra -ffunction-sections -fdata-sections)
get_filename_component(folder "${CMAKE_CURRENT_LIST_DIR}/../" ABSOLUTE)
string(REGEX REPLACE "([][*?])" "[\\1]" folder "${folder}")
file(GLOB exports CONFIGURE_DEPENDS "${folder}/*.owc.cmake")
foreach(export IN LISTS exports)
  include("${export}")
endforeach()

add_executable(firmware main.c hooks.c print.c board.c startup.c runtime.c)
set_target_properties(firmware PROPERTIES SUFFIX .elf LINK_DEPENDS "${CMAKE_CURRENT_LIST_DIR}/link.ld")
target_compile_definitions(firmware PRIVATE BOARD_IN_QEMU=$<BOOL:${OWC_QEMU}>)
target_include_directories(firmware PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_options(firmware PRIVATE
  -nostartfiles "-T${CMAKE_CURRENT_LIST_DIR}/link.ld" -Wl,--gc-sections -Wl,--print-memory-usage)
add_custom_command(TARGET firmware POST_BUILD COMMAND "${CMAKE_OBJCOPY}" -O ihex firmware.elf firmware.hex VERBATIM)

get_property(names GLOBAL PROPERTY OWC_EXPORTS)
if(NOT names)
  message(FATAL_ERROR "No NAME.owc.cmake was found. Keep this folder inside the one that holds the exports.")
endif()
foreach(name IN LISTS names)
  target_link_libraries(firmware PRIVATE owc::${name}_self_test)
  string(APPEND INCLUDES "#include \"${name}_self_test.h\"\n")
  string(APPEND EACH " X(${name})")
endforeach()
get_property(transmitters GLOBAL PROPERTY OWC_TRANSMITTERS)
if(OWC_TRANSMITTER STREQUAL "")
  list(POP_FRONT transmitters OWC_TRANSMITTER)
elseif(NOT OWC_TRANSMITTER IN_LIST transmitters)
  message(FATAL_ERROR "OWC_TRANSMITTER is ${OWC_TRANSMITTER}, but the transmitters here are: ${transmitters}")
endif()
string(TOUPPER "${OWC_TRANSMITTER}" CAPITALS)
string(COMPARE NOTEQUAL "${OWC_TRANSMITTER}" "" HAS_TRANSMITTER)
configure_file(owc-exports.h.in owc-exports.h @ONLY)

if(OWC_QEMU)
  add_custom_target(qemu
    COMMAND qemu-system-arm -semihosting -M microbit -nographic -kernel $<TARGET_FILE:firmware>
    USES_TERMINAL VERBATIM)
endif()
