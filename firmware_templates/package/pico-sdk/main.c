/* Runs the self-test of every export, and prints the results on USB and the default UART. */

#include <stdio.h>

#include "pico/stdlib.h"

#include "owc-exports.h" /* CMake generates it */

#define REPEAT_INTERVAL_MS 2000

/* The self-tests run sequentially, so they share RAM. */
static union {
#define DECLARE_MEMORY(name) name##_self_test_memory name##_test;
    FOR_EACH_EXPORT(DECLARE_MEMORY)
} memory;

static void print_result(const char *name, int failed_vector, uint32_t microseconds)
{
    if (failed_vector) {
        printf("%s: FAILED at vector %d\n", name, failed_vector);
    } else {
        printf("%s: passed; microseconds in the slowest call: %lu\n", name, (unsigned long)microseconds);
    }
}

int main(void)
{
    stdio_init_all();
    for (;;) { /* USB output is lost until a terminal connects */
#define RUN_SELF_TEST(name)                                                             \
    {                                                                                   \
        const int failed_vector = name##_self_test_in(&memory.name##_test, time_us_32); \
        print_result(#name, failed_vector, memory.name##_test.slowest);                 \
    }
        FOR_EACH_EXPORT(RUN_SELF_TEST)
        sleep_ms(REPEAT_INTERVAL_MS);
    }
}
