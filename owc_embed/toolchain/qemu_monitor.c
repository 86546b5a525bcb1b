/* Runs on QEMU's mps3-an547, and serves the requests of qemu.py through semihosting on standard input and output.
 * qemu.py defines the macros in capitals that are not defined here.
 */
#include <stdint.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define CFSR REGISTER(0xE000ED28)
#define CPACR REGISTER(0xE000ED88)
#define MPU_CTRL REGISTER(0xE000ED94)
#define MPU_RNR REGISTER(0xE000ED98)
#define MPU_RBAR REGISTER(0xE000ED9C)
#define MPU_RLAR REGISTER(0xE000EDA0)
#define MPU_MAIR0 REGISTER(0xE000EDC0)
#define COUNTER_CONTROL 0x58100000 /* the system counter, at 32 MHz */
#define COUNTER_VALUE (COUNTER_CONTROL + 8)
#define STACK_FILL_WORD (STACK_FILL_BYTE * 0x01010101u)

enum { SYS_OPEN = 0x01, SYS_WRITE = 0x05, SYS_READ = 0x06, SYS_EXIT = 0x18 };
enum { OPEN_FOR_READING = 0, OPEN_FOR_WRITING = 4 };
enum { MPU_READ_EXECUTE = 4, MPU_READ_WRITE = 1 };
enum { FRAME_PC_INDEX = 6 };

typedef struct {
    uint32_t operation, address;
    uint32_t count; /* of bytes; for a call, of the addresses at GUARD_TABLE */
    uint32_t arguments[8];
} request;

typedef struct {
    uint32_t result, ticks, stack_bytes;
    uint32_t overwritten_guard; /* its index plus 1, or 0 */
    uint32_t is_fault, fault_status, fault_pc;
} call_reply;

static uint32_t input_handle, output_handle;

static uint32_t call_host(uint32_t operation, uint32_t first, uint32_t second, uint32_t third)
{
    const uint32_t parameters[] = {first, second, third};
    register uint32_t r0 __asm__("r0") = operation;
    register const uint32_t *r1 __asm__("r1") = parameters;
    __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}

/* Ends QEMU if the host has closed the pipe. */
static void transfer_bytes(uint32_t operation, uint32_t address, uint32_t count)
{
    const uint32_t handle = operation == SYS_READ ? input_handle : output_handle;
    while (count) {
        const uint32_t remaining = call_host(operation, handle, address, count);
        if (remaining >= count) {
            call_host(SYS_EXIT, 0, 0, 0);
        }
        address += count - remaining;
        count = remaining;
    }
}

/* Calls `function` on the process stack, which it has to itself. Returns the ticks in the high word. */
__attribute__((naked))
static uint64_t time_call(uint32_t function, const uint32_t *arguments, uint32_t counter, uint32_t top)
{
    __asm__("push {r4-r12, lr}\n"
            "mov r8, r0\n"
            "mov r12, r2\n"
            "ldrd r4, r5, [r1, #16]\n"
            "ldrd r6, r7, [r1, #24]\n"
            "stm r3, {r4-r7}\n"
            "msr psp, r3\n"
            "mrs r4, control\n"
            "orr r4, r4, #2\n"
            "msr control, r4\n"
            "isb\n"
            "mov r5, r12\n"
            "ldm r1, {r0-r3}\n"
            "ldr r6, [r5]\n"
            "blx r8\n"
            "ldr r1, [r5]\n"
            "subs r1, r1, r6\n"
            "mrs r4, control\n"
            "bic r4, r4, #2\n"
            "msr control, r4\n"
            "isb\n"
            "pop {r4-r12, pc}\n");
}

/* Returns the bytes of stack that were written since the last call, and fills them again. */
static uint32_t reset_stack(void)
{
    volatile uint32_t *word = (uint32_t *)STACK_BOTTOM;
    while (word < (uint32_t *)STACK_TOP && *word == STACK_FILL_WORD) {
        word++;
    }
    const uint32_t used_bytes = STACK_TOP - (uint32_t)word;
    for (; word < (uint32_t *)STACK_TOP; word++) {
        *word = STACK_FILL_WORD;
    }
    return used_bytes;
}

/* Restores all guards. Returns the index plus 1 of the first that was overwritten, or 0. */
static uint32_t reset_guards(uint32_t guard_count)
{
    uint32_t overwritten_guard = 0;
    for (uint32_t index = guard_count; index--;) {
        volatile uint8_t *const guard = ((uint8_t **)GUARD_TABLE)[index];
        for (uint32_t offset = 0; offset < GUARD_BYTES; offset++) {
            if (guard[offset] != FIRST_GUARD_BYTE + offset) {
                guard[offset] = FIRST_GUARD_BYTE + offset;
                overwritten_guard = index + 1;
            }
        }
    }
    return overwritten_guard;
}

static void map_region(uint32_t index, uint32_t start, uint32_t end, uint32_t access)
{
    MPU_RNR = index;
    MPU_RBAR = start | access;
    MPU_RLAR = (end - 32) | 1;
}

__attribute__((noinline)) static void serve_requests(void)
{
    input_handle = call_host(SYS_OPEN, (uint32_t)":tt", OPEN_FOR_READING, 3);
    output_handle = call_host(SYS_OPEN, (uint32_t)":tt", OPEN_FOR_WRITING, 3);
    REGISTER(COUNTER_CONTROL) = 1;
    MPU_MAIR0 = 0xFF; /* normal memory */
    map_region(0, MONITOR_CODE, MONITOR_CODE + MONITOR_BYTES, MPU_READ_EXECUTE);
    map_region(1, MONITOR_RAM, MONITOR_RAM + MONITOR_BYTES, MPU_READ_WRITE);
    map_region(2, COUNTER_CONTROL, COUNTER_CONTROL + 4096, MPU_READ_WRITE);
    map_region(3, FLASH_START, RAM_START, MPU_READ_EXECUTE);
    map_region(4, RAM_START, RAM_END, MPU_READ_WRITE);
    MPU_CTRL = 1;
    __asm__ volatile("msr psplim, %0\n\tisb" : : "r"(STACK_BOTTOM) : "memory");
    reset_stack();

    for (;;) {
        request next;
        transfer_bytes(SYS_READ, (uint32_t)&next, sizeof next);
        if (next.operation == OPERATION_CALL) {
            const uint64_t timed = time_call(next.address | 1, next.arguments, COUNTER_VALUE, STACK_TOP);
            const call_reply reply = {(uint32_t)timed, timed >> 32, reset_stack(), reset_guards(next.count), 0, 0, 0};
            transfer_bytes(SYS_WRITE, (uint32_t)&reply, sizeof reply);
        } else {
            transfer_bytes(next.operation == OPERATION_WRITE ? SYS_READ : SYS_WRITE, next.address, next.count);
        }
    }
}

void handle_reset(void)
{
    CPACR = 0xFu << 20; /* enables the FPU and Helium */
    __asm__ volatile("dsb\n\tisb" ::: "memory");
    serve_requests();
}

void handle_fault(void)
{
    const uint32_t *frame;
    __asm__ volatile("mrs %0, psp" : "=r"(frame));
    const call_reply reply = {0, 0, 0, 0, 1, CFSR, frame[FRAME_PC_INDEX]};
    transfer_bytes(SYS_WRITE, (uint32_t)&reply, sizeof reply);
    call_host(SYS_EXIT, 0, 0, 0);
}
