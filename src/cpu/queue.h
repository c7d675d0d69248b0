// The queue between those who read samples and the thread that unwinds them. Pushing never waits.
//
// It is bounded in entries and in bytes. Past the first bound a sample is reduced to the news that
// it was skipped. Past the second, records are only counted.
#pragma once

#include "cpu/record.h"

#define CPU_QUEUE_MAX_SAMPLES 65536
// What a queue that takes no more samples may still grow by.
#define CPU_QUEUE_RESERVE_BYTES (64 * MIB)

enum cpu_item_kind {
	CPU_ITEM_RECORD,
	CPU_ITEM_SKIPPED,  // A sample without its stack, for which there was no room.
	CPU_ITEM_WALKED,   // A timer's sample: the user chain holds frames, and `value` an
			   // unwind_error.
	CPU_ITEM_COUNTERS, // A poll's result, in the sample's counters.
	// The rest are orders, and are never refused.
	CPU_ITEM_ADOPT, // Events are about to be opened on the origin's process.
	CPU_ITEM_OPEN,	// They have been, so its maps can be read without missing a change.
	CPU_ITEM_TICK,	// Time has passed. `value` is the CPU time used, or 0 if that is unknown.
	CPU_ITEM_FLUSH, // `value` numbers the request.
	CPU_ITEM_CLEAR, // Incremental state.
	CPU_ITEM_GUARDRAIL,
	CPU_ITEM_STOP,
};

struct cpu_item {
	struct cpu_item *next;
	enum cpu_item_kind kind;
	uint32_t cpu;
	size_t bytes;		   // Of the whole item.
	uint64_t value;		   // For a sample from a ring, its stamp (see sieve.h).
	struct space *space;	   // May come with CPU_ITEM_ADOPT, for the worker to keep.
	struct perf_record record; // Points into data.
	uint64_t data[];
};

// Each returns one block, to be released with free().
struct cpu_item *cpu_item_from_record(const struct perf_record *record, uint32_t cpu);
struct cpu_item *cpu_item_create(enum cpu_item_kind kind, uint64_t value);

static inline bool cpu_item_is_sample(const struct cpu_item *item)
{
	return item->kind < CPU_ITEM_ADOPT && item->record.type == PERF_RECORD_SAMPLE;
}

struct cpu_queue;

struct cpu_queue *cpu_queue_create(uint64_t max_bytes);
void cpu_queue_destroy(struct cpu_queue *queue);

// Takes over a list of items. Any thread may call it.
void cpu_queue_push(struct cpu_queue *queue, struct cpu_item *items);

struct cpu_batch {
	struct cpu_item *items; // The caller frees them.
	size_t samples_waiting; // In the whole queue, these included.
	uint64_t dropped;	// Records that had no room, since the last batch.
};

// Waits for items and takes the oldest few. They count against the bounds until the next call.
struct cpu_batch cpu_queue_pop(struct cpu_queue *queue);
