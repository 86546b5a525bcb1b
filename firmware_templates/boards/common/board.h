/* The board interface. A port changes board.c, link.ld and perhaps startup.c and toolchain.cmake. */
#ifndef FIRMWARE_BOARD_H
#define FIRMWARE_BOARD_H

#include <stdint.h>

#define BOARD_REGISTER(address) (*(volatile uint32_t *)(address))

/* In board.c: the serial port, at 115200 baud. */
void board_start(void);
void board_put(char character);

/* In startup.c. board_cycles returns 0 if the CPU has no cycle counter. */
uint32_t board_cycles(void);
void board_halt(int status) __attribute__((noreturn));

/* In runtime.c, for startup.c. */
void runtime_run(void) __attribute__((noreturn));
void runtime_fault(uint32_t cause) __attribute__((noreturn));

/* In print.c. */
void print_text(const char *text);
void print_number(uint32_t number);

#endif
