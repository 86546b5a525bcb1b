/* Unicorn hooks. They run for every basic block or memory access, which is too often for Python callbacks. */
#include <stdint.h>

#include "tracer.h"

static void stop_emulation(void *engine, tracer *state, uint32_t status)
{
    if (state->status == RUNNING) {
        state->status = status;
    }
    state->stop(engine);
}

/* Makes `line` the most recently used of its set. Returns whether it was present. */
static int access_line(const cache *target, uint32_t line)
{
    uint32_t *const ways = target->lines + line % target->set_count * target->way_count;
    uint32_t displaced = line;
    for (uint32_t way = 0; way < target->way_count; way++) {
        const uint32_t resident = ways[way];
        ways[way] = displaced;
        if (resident == line) {
            return 1;
        }
        displaced = resident;
    }
    return 0;
}

static void add_stall(flash_state *flash, double cycles)
{
    flash->stall_cycles += cycles;
    flash->prefetch_remaining -= cycles;
}

/* A block's cycles are spread evenly over its lines, during which a prefetch proceeds. */
static void fetch_block(flash_state *flash, const block *code)
{
    const uint32_t first = code->address / flash->line_bytes;
    const uint32_t last = (code->address + code->size - 1) / flash->line_bytes;
    const double line_cycles = (double)code->cycles / (last - first + 1);
    for (uint32_t line = first; line <= last; line++) {
        const int is_buffered = flash->prefetches && line == flash->current_line;
        if (!is_buffered && !access_line(&flash->instruction_cache, line)) {
            if (!flash->prefetches || line != flash->prefetched_line) {
                add_stall(flash, flash->miss_cycles);
            } else if (flash->prefetch_remaining > 0) {
                add_stall(flash, flash->prefetch_remaining);
            }
            flash->prefetched_line = line + 1;
            flash->prefetch_remaining = flash->miss_cycles + 1;
        }
        flash->current_line = line;
        flash->prefetch_remaining -= line_cycles;
    }
}

void on_block(void *engine, uint64_t address, uint32_t size, tracer *state)
{
    const uint32_t start = (uint32_t)address;
    const uint32_t offset = start - state->code_start;
    if (state->remaining_blocks == 0) {
        stop_emulation(engine, state, BLOCK_LIMIT_EXCEEDED);
        return;
    }
    state->remaining_blocks--;
    if (offset >= state->code_size) {
        return;
    }

    uint32_t *newest = &state->block_indices[offset / 2];
    uint32_t index = *newest;
    while (index != 0 && state->blocks[index].size != size) {
        index = state->blocks[index].next_index;
    }
    if (index == 0) {
        if (state->block_count == state->capacity) {
            stop_emulation(engine, state, TOO_MANY_BLOCKS);
            return;
        }
        index = state->block_count++;
        state->blocks[index] = (block){start, size, *newest, 0};
        *newest = index;
        if (state->flash.miss_cycles) {
            state->blocks[index].cycles = state->count_block_cycles(start, size);
        }
    }
    if (state->flash.miss_cycles) {
        fetch_block(&state->flash, &state->blocks[index]);
    }
    state->counters[index].runs++;
    state->counters[index].jumps += start != state->fall_through;
    state->latest_address = start;
    state->fall_through = start + size;
}

/* Before a memory hook within an IT block, Unicorn stores the IT state, and never clears it. The next basic block would
 * then start with conditional instructions.
 */
static void clear_it_state(void *engine, const tracer *state)
{
    const uint32_t it_mask = 0x0600FC00;
    uint32_t cpsr = 0;
    state->read_register(engine, state->cpsr_id, &cpsr);
    if (cpsr & it_mask) {
        cpsr &= ~it_mask;
        state->write_register(engine, state->cpsr_id, &cpsr);
    }
}

void on_flash_read(void *engine, int kind, uint64_t address, int size, int64_t value, tracer *state)
{
    flash_state *const flash = &state->flash;
    (void)kind;
    (void)size;
    (void)value;
    if (state->cpsr_id) {
        clear_it_state(engine, state);
    }
    if (!access_line(&flash->data_cache, (uint32_t)address / flash->line_bytes)) {
        add_stall(flash, flash->miss_cycles);
    }
}

void on_access(void *engine, int kind, uint64_t address, int size, int64_t value, tracer *state)
{
    (void)kind;
    (void)value;
    if ((address & (uint64_t)(size - 1)) != 0 && state->status == RUNNING) {
        state->fault_address = (uint32_t)address;
        stop_emulation(engine, state, UNALIGNED);
    }
}
