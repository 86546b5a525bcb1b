/* Start-up and the cycle counter of any Cortex-M. */
#include "board.h"
#include "hooks.h"

#define HAS_DWT (__ARM_ARCH_ISA_THUMB == 2) /* Cortex-M0 and M0+ have no cycle counter */
#define CCR BOARD_REGISTER(0xE000ED14)
#define CPACR BOARD_REGISTER(0xE000ED88)
#define DEMCR BOARD_REGISTER(0xE000EDFC)
#define DWT_CTRL BOARD_REGISTER(0xE0001000)
#define DWT_CYCCNT BOARD_REGISTER(0xE0001004)
#define DWT_LAR BOARD_REGISTER(0xE0001FB0)
#define DWT_UNLOCK_KEY 0xC5ACCE55
#define SYSTICK_EXCEPTION 15
#define SEMIHOSTING_EXIT 0x18
#define EXIT_REASON_ERROR 0x20023
#define EXIT_REASON_SUCCESS 0x20026

extern uint32_t runtime_stack_top[];

void runtime_reset(void)
{
#ifdef __ARM_FP
    CPACR |= 0xFu << 20; /* the FPU is off after a reset */
    __asm__ volatile("dsb\n\tisb" ::: "memory");
#endif
#ifdef __ARM_FEATURE_MVE
    CCR |= 1u << 19; /* LOB: without it, loop instructions cost a branch in each iteration */
    __asm__ volatile("dsb\n\tisb" ::: "memory");
#endif
#if HAS_DWT
    DEMCR |= 1u << 24;        /* TRCENA */
    DWT_LAR = DWT_UNLOCK_KEY; /* Cortex-M7 needs it, and the others ignore it */
    DWT_CTRL |= 1u;           /* CYCCNTENA */
#endif
    runtime_run();
}

static void trap(void)
{
    uint32_t number;
    __asm__ volatile("mrs %0, ipsr" : "=r"(number));
    if (number < SYSTICK_EXCEPTION) {
        runtime_fault(number);
    }
    hook_interrupt(number);
}

#define TWICE(handler) (handler), (handler)
#define EIGHT_TRAPS TWICE(trap), TWICE(trap), TWICE(trap), TWICE(trap)

__attribute__((section(".boot"), used)) static const struct {
    uint32_t *stack;
    void (*reset)(void);
    void (*exceptions[14])(void);
    void (*interrupts[32])(void);
} vectors = {
    runtime_stack_top,
    runtime_reset,
    {EIGHT_TRAPS, TWICE(trap), TWICE(trap), TWICE(trap)},
    {EIGHT_TRAPS, EIGHT_TRAPS, EIGHT_TRAPS, EIGHT_TRAPS},
};

uint32_t board_cycles(void)
{
#if HAS_DWT
    return DWT_CYCCNT;
#else
    return 0;
#endif
}

void board_halt(int status)
{
#if BOARD_IN_QEMU /* semihosting would fault on a board that has no debugger */
    register uint32_t call __asm__("r0") = SEMIHOSTING_EXIT;
    register uint32_t reason __asm__("r1") = status ? EXIT_REASON_ERROR : EXIT_REASON_SUCCESS;
    __asm__ volatile("bkpt 0xAB" : : "r"(call), "r"(reason) : "memory");
#else
    (void)status;
#endif
    for (;;) {
        __asm__ volatile("wfi");
    }
}
