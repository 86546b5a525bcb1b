#include "board.h"

void print_text(const char *text)
{
    for (; *text; text++) {
        if (*text == '\n') {
            board_put('\r');
        }
        board_put(*text);
    }
}

void print_number(uint32_t number)
{
    char digits[11];
    char *first = digits + sizeof digits;

    *--first = '\0';
    do {
        *--first = (char)('0' + number % 10);
    } while (number /= 10);
    print_text(first);
}
