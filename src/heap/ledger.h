// The books of one heap of one program: which blocks are live, who allocated them, and what was
// live when the heap was largest. Operations are applied in the order of the program's ring, by one
// thread.
//
// The peak costs constant time. Each new maximum starts an epoch, and a site saves its live amount
// when it first changes in an epoch; a site that has not changed still has its amount at the peak.
#pragma once

#include "base/vec.h"
#include "heap/block_table.h"
#include "heap/range_table.h"
#include "heap/sites.h"

// Totals stop here and do not wrap, so that they still fit the signed columns of Perfetto.
#define LEDGER_MAX_TOTAL (UINT64_C(1) << 62)

// No block or mapping is larger, and no heap holds more. Larger claims are cut to fit.
#define LEDGER_MAX_LIVE (UINT64_C(1) << 60)

// Amounts of sampled or huge blocks, which do not fit in a block's entry.
struct amount_pool {
	VEC(struct amount) all;
	uint32_t unused; // One more than the index of the first unused amount; .bytes links them.
};

// Read only, outside ledger.c.
struct ledger {
	struct block_table blocks;
	struct sites sites;
	uint64_t live_bytes;
	uint64_t peak_bytes;
	uint64_t epoch;
	struct amount allocated;
	uint64_t samples, incomplete_samples;
	VEC(uint32_t) changed; // Sites that the next dump holds.
	uint64_t dumped_epoch;
	uint32_t sweeps;
	// What rounding estimates to whole numbers has left over so far.
	double byte_remainder, block_remainder;
	struct amount_pool pool;
	struct range_table ranges;
};

struct allocation {
	uint64_t address;
	uint64_t size;
	uint64_t interval; // The mean gap that it was sampled with; 0 or 1 if it was not sampled.
	struct stack *stack;
	pid_t tid;
	bool incomplete; // The stack is.
};

void ledger_init(struct ledger *ledger, struct stack_trie *trie, uint64_t seed);
void ledger_deinit(struct ledger *ledger);

// How many blocks a sample stands for: 1/p.
double ledger_sample_weight(uint64_t size, uint64_t interval);

// A block that is live at the same address counts as freed.
void ledger_allocate(struct ledger *ledger, const struct allocation *allocation);

// Enough to take a free back.
struct freed_block {
	uint64_t address;
	struct amount amount;
	uint32_t site; // 0 if the address was not known.
	uint32_t sweeps;
	bool temporary;
};

// An unknown address is ignored. `temporary`: its thread has not allocated since. freed_ret may be
// NULL.
void ledger_free(struct ledger *ledger, uint64_t address, bool temporary,
		 struct freed_block *freed_ret);

// For a realloc() that failed. After two sweeps the block's site may be gone, and it stays freed.
void ledger_undo_free(struct ledger *ledger, const struct freed_block *freed);

// A mapping replaces whatever it overlaps, and counts as one block until all of it has gone.
void ledger_map(struct ledger *ledger, const struct allocation *mapping);

// Enough to take an unmapping back.
struct unmapped_range {
	VEC(struct mapped_piece) pieces;
	uint32_t sweeps;
};

// `unmapped` may be NULL. Its earlier content is replaced, and its vector is the caller's to free.
void ledger_unmap(struct ledger *ledger, uint64_t start, uint64_t size,
		  struct unmapped_range *unmapped);
void ledger_undo_unmap(struct ledger *ledger, const struct unmapped_range *unmapped);

// For exec.
void ledger_free_all(struct ledger *ledger);

struct change {
	int64_t bytes;
	int64_t blocks;
};

// How one site has changed since the previous dump.
struct ledger_row {
	const struct stack *stack; // Valid until the next sweep.
	bool first_of_stack;	   // No dump has held this stack since it was last released.
	bool incomplete;
	pid_t tid;
	uint64_t samples;
	int64_t live_samples;
	struct amount allocated;
	struct amount temporary;
	struct change live;
	struct change to_peak; // Zero unless ledger_has_new_peak().
	uint64_t min_size, max_size;
};

static inline bool ledger_has_new_peak(const struct ledger *ledger)
{
	return ledger->epoch != ledger->dumped_epoch;
}

typedef void ledger_row_fn(void *context, const struct ledger_row *row);

// Hands over a row for each changed site, and starts the next dump's period.
void ledger_dump(struct ledger *ledger, ledger_row_fn *take_row, void *context);

// Releases sites, and with them stacks, that have been dead and dumped since the previous sweep,
// and the room of blocks that have gone.
void ledger_sweep(struct ledger *ledger);

size_t ledger_memory_bytes(const struct ledger *ledger);

// Neither term may be above LEDGER_MAX_TOTAL.
static inline uint64_t saturating_add(uint64_t a, uint64_t b)
{
	return MIN(a + b, LEDGER_MAX_TOTAL);
}
