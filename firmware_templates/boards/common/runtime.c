/* From reset to main, on any CPU. */
#include "board.h"

/* From link.ld. */
extern const uint32_t runtime_data_image[];
extern uint32_t runtime_data_start[], runtime_data_end[], runtime_bss_start[], runtime_bss_end[];

int main(void);

void runtime_run(void)
{
    const uint32_t *image = runtime_data_image;
    for (uint32_t *word = runtime_data_start; word < runtime_data_end; word++) {
        *word = *image++;
    }
    for (uint32_t *word = runtime_bss_start; word < runtime_bss_end; word++) {
        *word = 0;
    }
    board_start();
    board_halt(main());
}

void runtime_fault(uint32_t cause)
{
    print_text("\nFAULT ");
    print_number(cause);
    print_text("\n");
    board_halt(1);
}
