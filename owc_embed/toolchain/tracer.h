/* Shared by tracer.c and cffi, which does not support preprocessor directives. */

typedef struct {
    uint32_t address, size;
    uint32_t next_index; /* an earlier block of another size at this address, or 0 */
    uint32_t cycles;     /* of one run, without a taken branch; set only with a flash model */
} block;

typedef struct {
    uint64_t runs, jumps; /* jumps: the runs entered by a taken branch */
} block_counter;

typedef struct {
    uint32_t set_count, way_count;
    uint32_t *lines; /* way_count for each set, the most recently used first; 0 is an empty way */
} cache;

/* The parameters of cpus.records.FlashModel, and its state. Times are in cycles. */
typedef struct {
    uint32_t miss_cycles, line_bytes, prefetches;
    cache instruction_cache, data_cache; /* they may share their lines */
    uint32_t current_line, prefetched_line;
    double prefetch_remaining; /* until prefetched_line is ready; negative once it is */
    double stall_cycles;
} flash_state;

enum { RUNNING, BLOCK_LIMIT_EXCEEDED, UNALIGNED, TOO_MANY_BLOCKS };

typedef struct {
    int (*stop)(void *engine);
    int (*read_register)(void *engine, int id, void *value), (*write_register)(void *engine, int id, void *value);
    int cpsr_id; /* 0 unless the CPU has IT blocks */
    uint32_t code_start, code_size;
    uint32_t *block_indices; /* one index into blocks for each halfword of code; 0 means no block */
    block *blocks;
    block_counter *counters;
    uint32_t block_count, capacity;
    uint64_t remaining_blocks;
    uint32_t latest_address, fall_through;
    uint32_t status, fault_address;
    flash_state flash; /* unused if miss_cycles is 0 */
    uint32_t (*count_block_cycles)(uint32_t address, uint32_t size);
} tracer;

void on_block(void *engine, uint64_t address, uint32_t size, tracer *state);
void on_flash_read(void *engine, int kind, uint64_t address, int size, int64_t value, tracer *state);
void on_access(void *engine, int kind, uint64_t address, int size, int64_t value, tracer *state);
