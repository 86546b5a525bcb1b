/* Host stubs of the SDK functions that the project calls. The first sleep ends the program. */
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

static inline bool stdio_init_all(void) { return true; }
static inline uint32_t time_us_32(void) { static uint32_t now; return now += 7; }
static inline void sleep_ms(uint32_t milliseconds) { exit(milliseconds == 0); }
