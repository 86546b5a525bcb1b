# GCC for microbit. -DCMAKE_C_COMPILER=PATH picks another one.
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR arm)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)

find_program(CMAKE_C_COMPILER NAMES arm-none-eabi-gcc)
if(NOT CMAKE_C_COMPILER)
  message(FATAL_ERROR "Cannot find arm-none-eabi-gcc. Install it, or give -DCMAKE_C_COMPILER=PATH.")
endif()
set(CMAKE_C_FLAGS_INIT "-mthumb -mcpu=cortex-m0plus")

# The C library gives headers, memcpy, memset and, for some float models, libm.
foreach(specs nano.specs picolibc.specs)
  execute_process(COMMAND "${CMAKE_C_COMPILER}" -print-file-name=${specs} OUTPUT_VARIABLE found)
  if(IS_ABSOLUTE "${found}")
    string(APPEND CMAKE_C_FLAGS_INIT " --specs=${specs}")
    break()
  endif()
endforeach()
