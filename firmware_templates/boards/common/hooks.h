/* The interface to your data source, DAC and ADC. Implement it in hooks.c. */
#ifndef FIRMWARE_HOOKS_H
#define FIRMWARE_HOOKS_H

#include <stdint.h>

/* For a link without packets. Fill all `count` bytes and return 1, or return 0 to end the frame. */
int hook_payload(uint8_t *bytes, uint32_t count);

#define HOOK_NO_PACKET (-1) /* send one idle symbol, and ask again */
#define HOOK_STOP (-2)

/* For a link with packets. Write at most `capacity` bytes and return their count, or one of the two values above. */
int32_t hook_read_packet(uint8_t *payload, uint32_t capacity);

/* Queue these samples, and return once the DAC has finished with those of the previous call: they are overwritten next.
 *
 * Calls alternate between the halves of one array, from the first, and `count` never changes. With circular DMA,
 * the first call starts it on 2 * count samples, and each later one waits for the half-way or the end flag in turn.
 */
void hook_dac_write(const uint16_t *samples, uint32_t count);

/* Called after the frame or the last packet. Wait for the last samples, and stop the DAC. */
void hook_dac_stop(void);

/* Wait for ADC codes, point `samples` at them and return their count, or return 0 to stop receiving. They must stay
 * valid until the next call.
 */
uint32_t hook_adc_read(const uint16_t **samples);

/* Called for each received packet that passed its CRC. `payload` is valid only during the call. */
void hook_write_packet(const uint8_t *payload, uint32_t byte_count);

/* Handles each enabled interrupt. On Cortex-M, 15 is SysTick and 16 is the first IRQ; on RISC-V this is its cause. */
void hook_interrupt(uint32_t number);

#endif
