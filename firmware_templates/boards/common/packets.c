#include "packets.h"

#include "board.h"
#include "hooks.h"

#ifdef TRANSMITTER_HAS_PACKETS
enum {
    SYMBOL_SAMPLES = TRANSMITTER_CONSTANT(SYMBOL_SAMPLES),
    MAX_BYTES = TRANSMITTER_CONSTANT(MAX_BYTES)
};

void send_packets(transmit_buffers *buffers)
{
    int32_t remaining_symbols = 0;
    int32_t byte_count = HOOK_NO_PACKET;

    TRANSMITTER(init)(&buffers->state);
    /* One half is filled while the DAC plays the other. The first and the last symbol are idle. */
    for (int half = 0;; half ^= 1) {
        remaining_symbols -= TRANSMITTER(write_packet_symbol)(&buffers->state, buffers->dac[half]);
        hook_dac_write(buffers->dac[half], SYMBOL_SAMPLES);
        if (byte_count == HOOK_STOP) {
            break;
        }
        if (remaining_symbols <= 0) { /* negative if the previous packet was too long to start */
            byte_count = hook_read_packet(buffers->payload, MAX_BYTES);
            if (byte_count >= 0) {
                remaining_symbols = TRANSMITTER(start_packet)(&buffers->state, buffers->payload, (uint32_t)byte_count);
            }
        }
    }
    hook_dac_stop();
}
#endif

#ifdef RECEIVER
typedef void packet_handler(const RECEIVER(packet) *packet, void *context);

static void feed_receiver(
    RECEIVER(state) *state, const uint16_t *samples, uint32_t count, packet_handler *handle_packet, void *context)
{
    while (count) {
        RECEIVER(packet) packet;
        const uint32_t consumed_count = RECEIVER(receive)(state, samples, count, &packet);
        if (packet.payload) {
            handle_packet(&packet, context);
        }
        samples += consumed_count;
        count -= consumed_count;
    }
}

static void forward_packet(const RECEIVER(packet) *packet, void *context)
{
    (void)context;
    hook_write_packet(packet->payload, packet->byte_count);
}

void receive_packets(RECEIVER(state) *state)
{
    const uint16_t *samples;
    uint32_t count;

    RECEIVER(init)(state);
    while ((count = hook_adc_read(&samples)) != 0) {
        feed_receiver(state, samples, count, forward_packet, 0);
    }
}
#endif

#ifdef LOOPBACK
enum {
    LOOPBACK_PACKETS = 4,
    SKIPPED_SAMPLES = SYMBOL_SAMPLES / 3 /* of each idle symbol, so that the receiver must find the timing */
};

typedef struct {
    const uint8_t *payload;
    uint32_t byte_count;
    uint32_t match_count;
} packet_comparison;

static void compare_packet(const RECEIVER(packet) *packet, void *context)
{
    packet_comparison *const expected = context;
    expected->match_count += packet->byte_count == expected->byte_count &&
                             __builtin_memcmp(packet->payload, expected->payload, expected->byte_count) == 0;
}

/* Passes one symbol from the DAC's range to the ADC's, and returns 0 if it was idle. */
static int transfer_symbol(loopback_buffers *buffers, packet_comparison *expected)
{
    uint16_t *const samples = buffers->transmitter.dac[0];
    const int is_sending = TRANSMITTER(write_packet_symbol)(&buffers->transmitter.state, samples);
    for (int i = 0; i < SYMBOL_SAMPLES; i++) {
        samples[i] = (uint16_t)((uint32_t)samples[i] << RECEIVER_CONSTANT(ADC_BITS) >> TRANSMITTER_CONSTANT(DAC_BITS));
    }
    feed_receiver(&buffers->receiver, samples, SYMBOL_SAMPLES - (is_sending ? 0 : SKIPPED_SAMPLES), compare_packet,
                  expected);
    return is_sending;
}

int run_loopback(loopback_buffers *buffers)
{
    packet_comparison expected = {buffers->transmitter.payload, 0, 0};

    TRANSMITTER(init)(&buffers->transmitter.state);
    RECEIVER(init)(&buffers->receiver);
    transfer_symbol(buffers, &expected);
    for (uint32_t index = 0; index < LOOPBACK_PACKETS; index++) {
        expected.byte_count = index * MAX_BYTES / (LOOPBACK_PACKETS - 1);
        for (uint32_t i = 0; i < expected.byte_count; i++) {
            buffers->transmitter.payload[i] = (uint8_t)(i + index);
        }
        TRANSMITTER(start_packet)(&buffers->transmitter.state, expected.payload, expected.byte_count);
        while (transfer_symbol(buffers, &expected)) {
        }
        transfer_symbol(buffers, &expected);
    }
    print_text("Loopback: ");
    print_number(expected.match_count);
    print_text(" of ");
    print_number(LOOPBACK_PACKETS);
    print_text(" packets\n");
    return expected.match_count == LOOPBACK_PACKETS;
}
#endif
