/* Packets, for the transmitter and the receiver that owc-exports.h selects. */
#ifndef FIRMWARE_PACKETS_H
#define FIRMWARE_PACKETS_H

#include "owc-exports.h"

#ifdef TRANSMITTER_HAS_PACKETS
typedef struct {
    TRANSMITTER(state) state;
    uint16_t dac[2][TRANSMITTER_CONSTANT(SYMBOL_SAMPLES)];
    uint8_t payload[TRANSMITTER_CONSTANT(MAX_BYTES)];
} transmit_buffers;

/* Sends the packets of hook_read_packet to the DAC, between idle symbols. */
void send_packets(transmit_buffers *buffers);
#endif

#ifdef RECEIVER
/* Passes the packets in the samples of hook_adc_read to hook_write_packet. */
void receive_packets(RECEIVER(state) *state);
#endif

#ifdef LOOPBACK
typedef struct {
    transmit_buffers transmitter;
    RECEIVER(state) receiver;
} loopback_buffers;

/* Feeds the transmitter's codes to the receiver, prints the result, and returns whether every packet arrived. */
int run_loopback(loopback_buffers *buffers);
#endif

#endif
