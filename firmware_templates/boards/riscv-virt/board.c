/* QEMU's RISC-V machine "virt". Text goes to its 16550 UART. */
#include "board.h"

#define UART(offset) (*(volatile uint8_t *)(0x10000000 + (offset)))
#define UART_THR UART(0)
#define UART_LCR UART(3)
#define UART_LSR UART(5)
#define UART_LSR_THR_EMPTY 0x20

void board_start(void)
{
    UART_LCR = 3; /* 8 bits, no parity; QEMU needs no baud rate */
}

void board_put(char character)
{
    while (!(UART_LSR & UART_LSR_THR_EMPTY)) {
    }
    UART_THR = (uint8_t)character;
}
