#include "heap/dump_encoder.h"

#include "base/map.h"
#include "heap/dump_packets.h"
#include "trace/stack_writer.h"

// Perfetto wants running totals for each stack, where a dump has changes by thread and size.
struct stack_totals {
	uint64_t callstack_id;
	uint64_t allocated, freed, live;
	uint64_t samples, freed_samples, live_samples;
	uint64_t at_peak_bytes, at_peak_blocks;
	bool unwritten;
};

// Of one heap of one program. A slot's entry starts afresh, under a new id, with each new stack.
struct heap_totals {
	VEC(uint32_t) index_by_slot; // Counted from 1.
	VEC(struct stack_totals) stacks;
};

struct dump_encoder {
	struct sequence *sequence;
	struct stack_writer *stacks;
	bool at_max;
	uint64_t next_index;
	struct map totals_by_program;
};

struct dump_encoder *dump_encoder_create(struct sink *sink, struct frame_table *frames, bool at_max)
{
	struct dump_encoder *encoder = NEW(struct dump_encoder);
	encoder->sequence = sequence_open(sink);
	encoder->stacks = stack_writer_create(frames, NULL, encoder->sequence, NULL);
	encoder->at_max = at_max;
	return encoder;
}

static void destroy_totals(struct heap_totals *totals)
{
	VEC_FREE(&totals->index_by_slot);
	VEC_FREE(&totals->stacks);
	free(totals);
}

void dump_encoder_destroy(struct dump_encoder *encoder)
{
	MAP_EACH(entry, &encoder->totals_by_program)
		destroy_totals(entry->pointer);
	map_deinit(&encoder->totals_by_program);
	stack_writer_destroy(encoder->stacks);
	sequence_close(encoder->sequence);
	free(encoder);
}

void dump_encoder_flush(struct dump_encoder *encoder)
{
	sequence_flush(encoder->sequence);
}

static struct stack_totals *totals_of(struct heap_totals *totals, const struct dump_row *row)
{
	if (row->stack_slot >= totals->index_by_slot.count)
		VEC_RESIZE(&totals->index_by_slot, (size_t)row->stack_slot + 1);
	uint32_t *index = &totals->index_by_slot.items[row->stack_slot];
	if (!*index) {
		VEC_PUSH(&totals->stacks, { 0 });
		*index = (uint32_t)totals->stacks.count;
	}
	return &totals->stacks.items[*index - 1];
}

static void add_changes(struct stack_totals *stack, const struct ledger_row *changes)
{
	stack->at_peak_bytes += (uint64_t)changes->to_peak.bytes;
	stack->at_peak_blocks += (uint64_t)changes->to_peak.blocks;
	stack->allocated = saturating_add(stack->allocated, changes->allocated.bytes);
	stack->live += (uint64_t)changes->live.bytes;
	stack->samples += changes->samples;
	stack->live_samples += (uint64_t)changes->live_samples;
	stack->unwritten = true;
}

static void add_rows(struct dump_encoder *encoder, struct heap_totals *totals,
		     const struct dump *dump)
{
	const struct frame *const *frames = dump->frames.items;
	VEC_EACH(row, &dump->rows) {
		struct stack_totals *stack = totals_of(totals, row);
		if (row->changes.first_of_stack)
			*stack = (struct stack_totals){
				.callstack_id =
					stack_writer_define(encoder->stacks, frames,
							    row->frame_count, dump->program.pid),
			};
		if (row->frame_count)
			frames += row->frame_count;
		add_changes(stack, &row->changes);
	}
}

// Perfetto drops a sample in which a total has decreased, as `freed` would when a failed realloc()
// takes its free back, or when `allocated` has saturated. The difference stays exact.
static void settle(uint64_t *allocated, uint64_t *freed, uint64_t live)
{
	if (*allocated > live)
		*freed = MAX(*freed, *allocated - live);
	*allocated = *freed + live;
}

static Trace__HeapSample sample_of(struct stack_totals *stack, bool at_max)
{
	Trace__HeapSample sample = TRACE__HEAP_SAMPLE__INIT;
	PB_SET(&sample, callstack_id, stack->callstack_id);
	if (at_max) {
		PB_SET(&sample, self_max, stack->at_peak_bytes);
		PB_SET(&sample, self_max_count, stack->at_peak_blocks);
		return sample;
	}
	settle(&stack->allocated, &stack->freed, stack->live);
	settle(&stack->samples, &stack->freed_samples, stack->live_samples);
	PB_SET(&sample, self_allocated, stack->allocated);
	PB_SET(&sample, self_freed, stack->freed);
	PB_SET(&sample, alloc_count, stack->samples);
	PB_SET(&sample, free_count, stack->freed_samples);
	return sample;
}

static void write_rows(struct dump_encoder *encoder, struct heap_totals *totals,
		       const struct dump *dump)
{
	struct dump_packet packet = { .dump = dump, .first = true };
	VEC_EACH(row, &dump->rows) {
		if (dump_packet_is_full(&packet))
			dump_packet_write(&packet, encoder->sequence, encoder->next_index++, true);
		struct stack_totals *stack = totals_of(totals, row);
		dump_packet_add_row(&packet, stack->callstack_id, &row->changes);
		if (stack->unwritten)
			dump_packet_add_sample(&packet, sample_of(stack, encoder->at_max));
		stack->unwritten = false;
	}
	dump_packet_write(&packet, encoder->sequence, encoder->next_index++, false);
	dump_packet_deinit(&packet);
}

void dump_encoder_write(struct dump_encoder *encoder, const struct dump *dump)
{
	if (dump->streamed.count) {
		streamed_events_write(encoder->sequence, &dump->streamed);
		return;
	}
	struct map_entry *entry = map_insert(&encoder->totals_by_program, dump->program.id);
	if (!entry->pointer)
		entry->pointer = NEW(struct heap_totals);
	struct heap_totals *totals = entry->pointer;
	add_rows(encoder, totals, dump);
	stack_writer_flush(encoder->stacks);
	write_rows(encoder, totals, dump);
	stack_writer_commit(encoder->stacks);
	if (dump->reason == HEAP_DETAIL__REASON__LAST) {
		map_remove(&encoder->totals_by_program, dump->program.id);
		destroy_totals(totals);
	}
}
