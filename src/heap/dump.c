#include "heap/dump.h"

#include "base/clock.h"

#include <stdio.h>

enum {
	PREFETCHED_STACKS = 16
};

struct dump *dump_create(const struct program_identity *program, const char *heap_name)
{
	struct dump *dump = NEW(struct dump);
	dump->program = *program;
	snprintf(dump->heap_name, sizeof(dump->heap_name), "%s", heap_name);
	dump->reason = HEAP_DETAIL__REASON__LAST;
	dump->time = boottime_ns();
	dump->coarse_time = clock_ns(CLOCK_MONOTONIC_COARSE);
	return dump;
}

void dump_destroy(struct dump *dump)
{
	buf_deinit(&dump->cmdline);
	VEC_FREE(&dump->rows);
	VEC_FREE(&dump->frames);
	VEC_FREE(&dump->levels);
	VEC_FREE(&dump->threads);
	VEC_FREE(&dump->streamed);
	free(dump);
}

static void add_row(void *context, const struct ledger_row *changes)
{
	struct dump *dump = context;
	VEC_PUSH(&dump->rows, { *changes, changes->stack->slot, 0 });
}

// In a large trie most steps to a caller miss the cache. Those of several stacks can overlap.
static void prefetch_stacks(const struct dump_row *rows, size_t row_count)
{
	const struct stack *stacks[PREFETCHED_STACKS];
	size_t count = 0;
	for (size_t i = 0; i < MIN(row_count, PREFETCHED_STACKS); i++)
		if (rows[i].changes.first_of_stack)
			stacks[count++] = rows[i].changes.stack;
	while (count) {
		size_t kept = 0;
		for (size_t i = 0; i < count; i++)
			if (stacks[i]->caller)
				stacks[kept++] = stacks[i]->caller;
		for (count = 0; count < kept; count++)
			__builtin_prefetch(stacks[count]);
	}
}

static void add_frames(struct dump *dump)
{
	for (size_t i = 0; i < dump->rows.count; i++) {
		struct dump_row *row = &dump->rows.items[i];
		if (i % PREFETCHED_STACKS == 0)
			prefetch_stacks(row, dump->rows.count - i);
		if (!row->changes.first_of_stack)
			continue;
		for (const struct stack *stack = row->changes.stack; stack->frame;
		     stack = stack->caller, row->frame_count++)
			VEC_PUSH(&dump->frames, stack->frame);
	}
}

void dump_take_changes(struct dump *dump, struct ledger *ledger)
{
	dump->live_bytes = ledger->live_bytes;
	dump->peak_bytes = ledger->peak_bytes;
	dump->new_peak = ledger_has_new_peak(ledger);
	dump->samples = ledger->samples;
	dump->incomplete_samples = ledger->incomplete_samples;
	VEC_RESERVE(&dump->rows, ledger->changed.count);
	ledger_dump(ledger, add_row, dump);
	add_frames(dump);
}

size_t dump_memory_bytes(const struct dump *dump)
{
	return sizeof(*dump) + dump->rows.count * sizeof(struct dump_row) +
	       dump->frames.count * sizeof(void *) + dump->levels.count * sizeof(struct level) +
	       dump->threads.count * sizeof(struct thread_name) +
	       dump->streamed.count * sizeof(struct streamed_event);
}
