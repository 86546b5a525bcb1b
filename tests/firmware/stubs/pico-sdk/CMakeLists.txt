# Like the SDK, this defines its targets and functions only once pico_sdk_init() is called.
add_library(pico_stdlib INTERFACE)
target_include_directories(pico_stdlib INTERFACE include)
target_compile_options(pico_stdlib INTERFACE -Wall -Wextra -Werror)

function(require_executable target)
  get_target_property(type ${target} TYPE)
  if(NOT type STREQUAL "EXECUTABLE")
    message(FATAL_ERROR "${target} must be an executable")
  endif()
endfunction()

function(pico_set_float_implementation target implementation)
  require_executable(${target})
  if(NOT implementation MATCHES "^(compiler|pico|none)$")
    message(FATAL_ERROR "Unknown float implementation ${implementation}")
  endif()
endfunction()

function(pico_enable_stdio_uart target is_enabled)
  require_executable(${target})
endfunction()

function(pico_enable_stdio_usb target is_enabled)
  require_executable(${target})
endfunction()

function(pico_add_extra_outputs target)
  require_executable(${target})
endfunction()
