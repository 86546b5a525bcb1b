/* Runs the self-test of every export, and then the transmitter and the receiver, if there are any. */
#include "board.h"
#include "hooks.h"
#include "owc-exports.h"
#include "packets.h"

#if defined(TRANSMITTER) && !defined(TRANSMITTER_HAS_PACKETS)
enum {
    HALF_SYMBOLS = 1 * TRANSMITTER_BLOCK, /* a larger multiple means fewer calls of the hooks, and more RAM */
    SYMBOL_SAMPLES = TRANSMITTER_CONSTANT(SYMBOL_SAMPLES),
    HALF_SAMPLES = HALF_SYMBOLS * SYMBOL_SAMPLES,
    TRAINING_SYMBOLS = TRANSMITTER_CONSTANT(PREAMBLE_SYMBOLS),
    /* Symbols at the mean level go first, so that the preamble ends where a half does. */
    IDLE_SYMBOLS = (HALF_SYMBOLS - TRAINING_SYMBOLS % HALF_SYMBOLS) % HALF_SYMBOLS
};

typedef struct {
    TRANSMITTER(state) state;
    uint16_t dac[2][HALF_SAMPLES];
    uint8_t payload[HALF_SYMBOLS * TRANSMITTER_CONSTANT(PAYLOAD_BYTES)]; /* enlarge it before you raise the QAM order */
} frame_buffers;

/* Returns the mean code of a training symbol, which follows a fixed or an adaptive bias. It overwrites `samples`. */
static uint16_t measure_mean_level(TRANSMITTER(state) *state, uint16_t *samples)
{
    uint32_t sum = TRANSMITTER_CONSTANT(FFT_SIZE) / 2;
    TRANSMITTER(init)(state);
    TRANSMITTER(preamble)(state, samples);
    for (int i = TRANSMITTER_CONSTANT(PREFIX_SAMPLES); i < SYMBOL_SAMPLES; i++) {
        sum += samples[i];
    }
    return (uint16_t)(sum / TRANSMITTER_CONSTANT(FFT_SIZE));
}

static void send_frame(frame_buffers *link)
{
    const uint16_t mean_level = measure_mean_level(&link->state, link->dac[0]);
    int half = 0;

    TRANSMITTER(init)(&link->state);
    for (int symbol = 0; symbol < IDLE_SYMBOLS + TRAINING_SYMBOLS; symbol++) {
        uint16_t *const samples = link->dac[half] + symbol % HALF_SYMBOLS * SYMBOL_SAMPLES;
        if (symbol < IDLE_SYMBOLS) {
            for (int i = 0; i < SYMBOL_SAMPLES; i++) {
                samples[i] = mean_level;
            }
        } else {
            TRANSMITTER(preamble)(&link->state, samples);
        }
        if ((symbol + 1) % HALF_SYMBOLS == 0) {
            hook_dac_write(link->dac[half], HALF_SAMPLES);
            half ^= 1;
        }
    }
    /* One half is filled while the DAC plays the other. */
    for (; hook_payload(link->payload, HALF_SYMBOLS * link->state.payload_bytes); half ^= 1) {
        TRANSMITTER(symbols)(&link->state, link->payload, link->dac[half], HALF_SYMBOLS);
        hook_dac_write(link->dac[half], HALF_SAMPLES);
    }
    hook_dac_stop();
}
#endif

/* The self-tests and the link run sequentially, so they share RAM. */
static union {
#define MEMORY(name) name##_self_test_memory name##_test;
    FOR_EACH_EXPORT(MEMORY)
#ifdef TRANSMITTER_HAS_PACKETS
    transmit_buffers link;
#elif defined(TRANSMITTER)
    frame_buffers link;
#endif
#ifdef RECEIVER
    RECEIVER(state) receiver;
#endif
#ifdef LOOPBACK
    loopback_buffers loopback;
#endif
} memory;

static int report_result(const char *name, int failed_vector, uint32_t cycles)
{
    print_text(name);
    if (failed_vector) {
        print_text(": FAILED at vector ");
        print_number((uint32_t)failed_vector);
    } else if (cycles && !BOARD_IN_QEMU) { /* QEMU does not model time */
        print_text(": passed; cycles in the slowest call: ");
        print_number(cycles);
    } else {
        print_text(": passed");
    }
    print_text("\n");
    return failed_vector != 0;
}

int main(void)
{
    int failures = 0;

#define TEST(name)                                                                 \
    {                                                                              \
        const int failed = name##_self_test_in(&memory.name##_test, board_cycles); \
        failures += report_result(#name, failed, memory.name##_test.slowest);      \
    }
    FOR_EACH_EXPORT(TEST)
    if (failures) {
        return 1;
    }
#ifdef LOOPBACK
    if (!run_loopback(&memory.loopback)) {
        return 1;
    }
#endif
#ifdef TRANSMITTER_HAS_PACKETS
    send_packets(&memory.link);
#elif defined(TRANSMITTER)
    send_frame(&memory.link);
#endif
#ifdef RECEIVER
    receive_packets(&memory.receiver);
#endif
    print_text("Done.\n");
    return 0;
}
