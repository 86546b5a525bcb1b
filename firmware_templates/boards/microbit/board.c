/* The first BBC micro:bit: an nRF51822, whose Cortex-M0 runs at 16 MHz. Text goes to the USB serial port. */
#include "board.h"

#define CLOCK_HFCLKSTART BOARD_REGISTER(0x40000000)
#define UART_STARTTX BOARD_REGISTER(0x40002008)
#define UART_TXDRDY BOARD_REGISTER(0x4000211C)
#define UART_ENABLE BOARD_REGISTER(0x40002500)
#define UART_PSELTXD BOARD_REGISTER(0x4000250C)
#define UART_TXD BOARD_REGISTER(0x4000251C)
#define UART_BAUDRATE BOARD_REGISTER(0x40002524)
#define GPIO_OUTSET BOARD_REGISTER(0x50000508)
#define GPIO_DIRSET BOARD_REGISTER(0x50000518)
#define TX_PIN 24

void board_start(void)
{
    CLOCK_HFCLKSTART = 1; /* start the crystal oscillator, for an accurate baud rate */
    GPIO_OUTSET = 1u << TX_PIN;
    GPIO_DIRSET = 1u << TX_PIN;
    UART_PSELTXD = TX_PIN;
    UART_BAUDRATE = 0x01D7E000; /* 115200 */
    UART_ENABLE = 4;
    UART_STARTTX = 1;
}

void board_put(char character)
{
    UART_TXDRDY = 0;
    UART_TXD = (uint8_t)character;
    while (!UART_TXDRDY) {
    }
}
