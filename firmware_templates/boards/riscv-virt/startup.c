/* Start-up and the cycle counter of an RV32 CPU in machine mode. */
#include "board.h"
#include "hooks.h"

/* Enables Zicsr locally, because no C library matches -march=rv32imc_zicsr. */
#define WITH_CSRS(code) ".option push\n.option arch, +zicsr\n" code "\n.option pop\n"
#define QEMU_FINISHER BOARD_REGISTER(0x00100000)
#define QEMU_EXIT_FAILURE 0x13333
#define QEMU_EXIT_SUCCESS 0x5555

__attribute__((interrupt("machine"), aligned(4), used)) static void trap(void)
{
    uint32_t cause;
    __asm__ volatile(WITH_CSRS("csrr %0, mcause") : "=r"(cause));
    if (cause >> 31 == 0) {
        runtime_fault(cause);
    }
    hook_interrupt(cause & 0x7FFFFFFF);
}

__attribute__((section(".boot"), naked)) void runtime_reset(void)
{
    __asm__(WITH_CSRS("   csrr t0, mhartid\n"
                      "1: bnez t0, 1b\n" /* other harts stay here */
                      "   la sp, runtime_stack_top\n"
                      "   la t0, trap\n"
                      "   csrw mtvec, t0\n"
                      "   tail runtime_run"));
}

uint32_t board_cycles(void)
{
    uint32_t cycles;
    __asm__ volatile(WITH_CSRS("csrr %0, mcycle") : "=r"(cycles));
    return cycles;
}

void board_halt(int status)
{
#if BOARD_IN_QEMU
    QEMU_FINISHER = status ? QEMU_EXIT_FAILURE : QEMU_EXIT_SUCCESS;
#else
    (void)status;
#endif
    for (;;) {
        __asm__ volatile("wfi");
    }
}
