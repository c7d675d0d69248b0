#include "heap/dump.h"

#include "base/clock.h"

#include <stdio.h>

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
	size_t first_frame = dump->frames.count;
	if (changes->first_of_stack)
		for (const struct stack *stack = changes->stack; stack->frame;
		     stack = stack->caller)
			VEC_PUSH(&dump->frames, stack->frame);
	VEC_PUSH(&dump->rows,
		 { *changes, changes->stack->slot, (uint32_t)(dump->frames.count - first_frame) });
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
}

size_t dump_memory_bytes(const struct dump *dump)
{
	return sizeof(*dump) + dump->rows.count * sizeof(struct dump_row) +
	       dump->frames.count * sizeof(void *) + dump->levels.count * sizeof(struct level) +
	       dump->threads.count * sizeof(struct thread_name) +
	       dump->streamed.count * sizeof(struct streamed_event);
}
