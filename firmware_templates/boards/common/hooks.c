/* Stubs for a board with no DAC or ADC: they send eight payloads of incrementing bytes and checksum the samples. */
#include "hooks.h"

#include "board.h"

#define CRC32_POLYNOMIAL 0xEDB88320
#define PACKET_BYTES 32u

static uint32_t payloads_left = 8;
static uint8_t next_byte;

static const uint16_t *queued;
static uint32_t queued_count;
static uint32_t sent;
static uint32_t crc = 0xFFFFFFFF;

int hook_payload(uint8_t *bytes, uint32_t count)
{
    if (payloads_left == 0) {
        return 0;
    }
    payloads_left--;
    for (uint32_t i = 0; i < count; i++) {
        bytes[i] = next_byte++;
    }
    return 1;
}

int32_t hook_read_packet(uint8_t *payload, uint32_t capacity)
{
    const uint32_t byte_count = capacity < PACKET_BYTES ? capacity : PACKET_BYTES;
    return hook_payload(payload, byte_count) ? (int32_t)byte_count : HOOK_STOP;
}

/* Reads a buffer as late as DMA might, so that the checksum shows if it was overwritten too soon. */
static void finish_queued(void)
{
    for (; queued_count; queued_count--, sent++) {
        crc ^= *queued++;
        for (int bit = 0; bit < 16; bit++) {
            crc = crc >> 1 ^ (crc & 1 ? CRC32_POLYNOMIAL : 0);
        }
    }
}

void hook_dac_write(const uint16_t *samples, uint32_t count)
{
    finish_queued();
    queued = samples;
    queued_count = count;
}

void hook_dac_stop(void)
{
    finish_queued();
    print_text("DAC: ");
    print_number(sent);
    print_text(" samples, CRC-32 ");
    print_number(~crc);
    print_text("\n");
}

uint32_t hook_adc_read(const uint16_t **samples)
{
    *samples = 0;
    return 0;
}

void hook_write_packet(const uint8_t *payload, uint32_t byte_count)
{
    (void)payload;
    print_text("Received ");
    print_number(byte_count);
    print_text(" bytes\n");
}

void hook_interrupt(uint32_t number)
{
    runtime_fault(number);
}
