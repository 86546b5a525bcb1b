/* microbit. The stack has all the RAM that variables leave. */
MEMORY
{
    FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 256K
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = 16K
}

ENTRY(runtime_reset)

SECTIONS
{
    .text : {
        KEEP(*(.boot))
        *(.text .text.*)
        *(.rodata .rodata.* .srodata .srodata.*)
    } > FLASH

    .ARM.exidx : { *(.ARM.exidx*) } > FLASH

    .data : ALIGN(8) {
        runtime_data_start = .;
        *(.data .data.* .sdata .sdata.*)
        . = ALIGN(4);
        runtime_data_end = .;
    } > RAM AT > FLASH
    runtime_data_image = LOADADDR(.data);

    .bss (NOLOAD) : ALIGN(8) {
        runtime_bss_start = .;
        *(.sbss .sbss.* .bss .bss.* COMMON)
        . = ALIGN(4);
        runtime_bss_end = .;
    } > RAM

    .least_stack (NOLOAD) : { . += 2048; } > RAM
    runtime_stack_top = ORIGIN(RAM) + LENGTH(RAM);
}
