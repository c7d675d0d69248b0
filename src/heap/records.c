#include "heap/records.h"

#include "cpu/timer_feed.h"
#include "heap/memory_records.h"
#include "heap/snapshots.h"
#include "trace/metatrace.h"

#include <unistd.h>

enum {
	// What a record that unwinds, opens a file or dumps counts for in a turn.
	COSTLY_RECORD_BYTES = 8192
};

struct record_scratch *record_scratch_create(void)
{
	struct record_scratch *scratch = xmalloc(sizeof(*scratch));
	scratch->stack.unwinder = unwinder_create();
	scratch->deferred_count = 0;
	return scratch;
}

void record_scratch_destroy(struct record_scratch *scratch)
{
	unwinder_destroy(scratch->stack.unwinder);
	free(scratch);
}

// Heaps of one name share a ledger, but each may number its blocks from 0.
static inline uint64_t block_address(const union record *record, uint64_t address)
{
	return address + record->header.heap * UINT64_C(0x9e3779b97f4a7c15);
}

static void apply_deferred(struct record_scratch *scratch)
{
	for (size_t i = 0; i < scratch->deferred_count; i++) {
		const struct deferred_operation *operation = &scratch->deferred[i];
		if (operation->allocation.stack)
			ledger_allocate(operation->ledger, &operation->allocation);
		else
			ledger_free(operation->ledger, operation->allocation.address,
				    operation->temporary, NULL);
	}
	scratch->deferred_count = 0;
}

// The caller fills in the rest where it stands: copying what was just written field by field would
// stall the processor.
static inline struct deferred_operation *defer(struct record_scratch *scratch, struct heap *heap,
					       uint64_t address)
{
	if (scratch->deferred_count == DEFERRED_OPERATIONS)
		apply_deferred(scratch);
	block_table_prefetch(&heap->ledger.blocks, address);
	struct deferred_operation *operation = &scratch->deferred[scratch->deferred_count++];
	operation->ledger = &heap->ledger;
	operation->allocation.address = address;
	return operation;
}

// Leaves the address alone.
static inline void describe_allocation(struct allocation *allocation, const union record *record,
				       struct heap *heap, struct resolved_stack resolved)
{
	heap->widest_interval = MAX(heap->widest_interval, record->alloc.interval);
	allocation->size = record->alloc.size;
	allocation->interval = record->alloc.interval;
	allocation->stack = resolved.stack;
	allocation->tid = record->header.tid;
	allocation->incomplete = resolved.incomplete;
}

// Nearly all records are a plain free, or an allocation whose stack is known. Returns false for any
// other.
static inline bool apply_common(struct heap_profile *profile, const union record *record)
{
	struct record_header header = record->header;
	struct heap *heap = profile->heap_by_id[header.heap];
	if (UNLIKELY(!heap || header.heap == WIRE_HEAP_MMAP || profile->streams))
		return false;
	if (header.type == RECORD_ALLOC && !record_stack(record)) {
		struct deferred_operation *operation =
			defer(profile->scratch, heap, block_address(record, record->alloc.address));
		describe_allocation(&operation->allocation, record, heap,
				    stacks_find(&profile->stacks, record->alloc.stack_key));
		return true;
	}
	if (header.type != RECORD_FREE || (header.flags & RECORD_PROVISIONAL))
		return false;
	struct deferred_operation *operation =
		defer(profile->scratch, heap, block_address(record, record->free.address));
	operation->allocation.stack = NULL;
	operation->temporary = header.flags & RECORD_TEMPORARY;
	return true;
}

static struct resolved_stack resolve(struct heap_profile *profile, const union record *record,
				     uint64_t key)
{
	const struct wire_stack *sent = record_stack(record);
	return sent ? stacks_define(&profile->stacks, &profile->ring, key, sent)
		    : stacks_find(&profile->stacks, key);
}

static void stream(struct heap_profile *profile, struct heap *heap, const union record *record)
{
	struct streamed_event event = { .address = record->free.address,
					.sequence_number = ++heap->stream_sequence,
					.heap_id = record->header.heap + 1u,
					.is_free = record->header.type != RECORD_ALLOC };
	if (!event.is_free) {
		event.size = record->alloc.size;
		double bytes = (double)event.size *
			       ledger_sample_weight(event.size, record->alloc.interval);
		event.sample_size = (uint64_t)MIN(bytes + 0.5, (double)LEDGER_MAX_LIVE);
		event.coarse_time = profile->stream_time;
	}
	VEC_PUSH(&profile->streamed, event);
}

static void apply_allocation(struct heap_profile *profile, struct heap *heap,
			     const union record *record)
{
	struct resolved_stack resolved = resolve(profile, record, record->alloc.stack_key);
	stack_ref(resolved.stack);
	if (heap && profile->streams) {
		stream(profile, heap, record);
	} else if (heap) {
		struct allocation allocation = { .address = block_address(record,
									  record->alloc.address) };
		describe_allocation(&allocation, record, heap, resolved);
		if (record->header.heap == WIRE_HEAP_MMAP)
			memory_records_map(profile, record, allocation);
		else
			ledger_allocate(&heap->ledger, &allocation);
	}
	stack_unref(profile->stacks.trie, resolved.stack);
}

static void apply_provisional_free(struct heap_profile *profile, struct heap *heap,
				   const union record *record)
{
	struct provisional *provisional =
		threads_provisional(&profile->threads, record->header.tid);
	provisional->freed_from = &heap->ledger;
	ledger_free(&heap->ledger, block_address(record, record->free.address),
		    record->header.flags & RECORD_TEMPORARY, &provisional->freed);
}

static void apply_undo(struct heap_profile *profile, const union record *record)
{
	struct provisional *provisional =
		threads_provisional(&profile->threads, record->header.tid);
	if (record->header.heap == WIRE_HEAP_MMAP)
		memory_records_undo_unmap(profile, provisional);
	else if (provisional->freed_from)
		ledger_undo_free(take_ptr(&provisional->freed_from), &provisional->freed);
}

static void apply_cpu_sample(struct heap_profile *profile, const union record *record)
{
	const struct record_cpu_sample *tick = &record->cpu_sample;
	struct resolved_stack resolved = resolve(profile, record, tick->stack_key);
	const struct frame **frames = profile->scratch->stack.frames;
	struct cpu_timer_sample sample = {
		.pid = profile->program.pid,
		.tid = threads_engine_tid(&profile->threads, record->header.tid),
		.argument0 = buf_text(&profile->cmdline),
		.cpu = tick->cpu,
		.periods = tick->periods,
		.time_ns = tick->time_ns,
		.frames = frames,
		.complete = !resolved.incomplete,
	};
	for (struct stack *stack = stack_ref(resolved.stack); stack->frame; stack = stack->caller)
		frames[sample.frame_count++] = stack->frame;
	stack_unref(profile->stacks.trie, resolved.stack);
	const struct heap_session *session = profile->session;
	if (session->config->cpu_timer_period_ns && session->output.cpu_sample)
		session->output.cpu_sample(session->output.cpu_context, &sample);
}

void records_expect_program(struct heap_profile *profile, pid_t pid, enum process_obstacle obstacle,
			    const char *path)
{
	const struct heap_config *config = profile->session->config;
	// A child that comes as the recording ends is turned away, which is no fault.
	if (!profile->in_started_tree && (!config->follow_children || profile->session->closed))
		return;
	struct expectation expectation = {
		.pid = pid,
		.engine_pid = profile->threads.in_namespace ? 0 : pid,
		.by_program = profile->program.id,
		.obstacle = obstacle,
		.may_examine = profile->user->trusted,
		.path = path,
	};
	if (pid == profile->own_pid)
		expectation.engine_pid = profile->program.pid;
	if (pid > 0)
		follower_expect(&profile->session->follower, &expectation);
}

static void apply_process(struct heap_profile *profile, const struct record_process *notice)
{
	if (notice->pid == profile->own_pid)
		profile->announced_exec = notice->event == PROCESS_EXEC;
	if (notice->event == PROCESS_EXEC_FAILED)
		follower_cancel(&profile->session->follower, notice->pid);
	else if (notice->event == PROCESS_FORK_LOST)
		records_expect_program(profile, notice->pid,
				       notice->obstacle ?: OBSTACLE_UNREACHABLE,
				       profile->program.name);
	else
		records_expect_program(profile, notice->pid, notice->obstacle, notice->path);
}

static void apply_snapshot(struct heap_profile *profile, const struct record_name *request)
{
	snapshots_take(profile, HEAP_DETAIL__REASON__REQUEST, request->name);
	memory_records_read_now(profile);
}

// When pid 1 of the engine's own namespace ends, the kernel kills the engine.
static uint64_t apply_exit(struct heap_profile *profile)
{
	memory_records_read_now(profile);
	if (profile->program.pid != 1 || !profile->session->config->init_awaits_engine)
		return 0;
	events_emit(&profile->session->events,
		    (struct heap_event){ .kind = HEAP_EVENT_INIT_EXITING, .pid = 1 });
	return (uint64_t)getpid();
}

static void apply_named(struct heap_profile *profile, const union record *record)
{
	uint64_t answer = 0;
	if (record->header.type == RECORD_SNAPSHOT)
		apply_snapshot(profile, &record->name);
	else if (record->header.type == RECORD_EXIT)
		answer = apply_exit(profile);
	else if (record->header.heap >= WIRE_HEAP_FIRST_CUSTOM)
		heap_profile_register_heap(profile, record->header.heap, record->name.name);
	ring_answer(&profile->ring, record->name.ticket, answer);
}

// Returns what the record counts for in a turn, beyond its size.
static uint64_t apply_other(struct heap_profile *profile, const union record *record)
{
	struct heap *heap = profile->heap_by_id[record->header.heap];
	switch (record->header.type) {
	case RECORD_ALLOC:
		apply_allocation(profile, heap, record);
		break;
	case RECORD_CPU_SAMPLE:
		apply_cpu_sample(profile, record);
		break;
	case RECORD_FREE:
	case RECORD_UNMAP:
		if (heap && profile->streams)
			stream(profile, heap, record);
		else if (record->header.type == RECORD_UNMAP)
			memory_records_unmap(profile, record);
		else if (heap)
			apply_provisional_free(profile, heap, record);
		return 0;
	case RECORD_UNDO_FREE:
		apply_undo(profile, record);
		return 0;
	case RECORD_TIME:
		profile->stream_time = record->time.time_ns;
		return 0;
	case RECORD_ALLOCATOR:
	case RECORD_OWN_MEMORY:
		memory_records_note(profile, record);
		return 0;
	case RECORD_THREAD:
		threads_note(&profile->threads, record->header.tid, record->thread.name);
		return COSTLY_RECORD_BYTES;
	case RECORD_PROCESS:
		apply_process(profile, &record->process);
		return COSTLY_RECORD_BYTES;
	case RECORD_MODULE:
		stacks_load_module(&profile->stacks, &profile->ring, profile->user->rules,
				   &record->module);
		return COSTLY_RECORD_BYTES;
	case RECORD_MISS:
		stacks_serve_miss(&profile->stacks, &profile->ring, profile->user->rules,
				  &record->miss);
		return COSTLY_RECORD_BYTES;
	default:
		apply_named(profile, record);
		return COSTLY_RECORD_BYTES;
	}
	const struct wire_stack *sent = record_stack(record);
	return sent && sent->ticket ? COSTLY_RECORD_BYTES : 0;
}

static enum activity drain(struct heap_profile *profile, uint64_t budget_bytes, bool by_cost)
{
	uint64_t backlog = ring_backlog(&profile->ring);
	if (profile->forced_end >= HEAP_END_CORRUPTED || (!backlog && !profile->ring.hole_count))
		return ACTIVITY_NONE;
	METATRACE_SCOPE(METATRACE_HEAP_DRAIN);
	metatrace_count(METATRACE_HEAP_RING_BYTES, (int64_t)backlog);
	profile->pressure.largest_backlog = MAX(profile->pressure.largest_backlog, backlog);
	struct record_scratch *scratch = profile->scratch;
	const union record *record = &scratch->record;
	// Chasing a writer record by record would pull each cache line away as it is being filled.
	uint64_t wanted = by_cost ? MIN(budget_bytes, backlog + 1) : budget_bytes + 1;
	uint64_t spent = 0;
	enum ring_status status = RING_RECORD;
	while (spent < wanted &&
	       (status = ring_read(&profile->ring, &scratch->record)) == RING_RECORD) {
		spent += record->header.words * sizeof(uint64_t);
		if (LIKELY(apply_common(profile, record)))
			continue;
		apply_deferred(scratch);
		uint64_t cost = apply_other(profile, record);
		if (by_cost) {
			spent += cost;
			wanted = MIN(wanted + cost, budget_bytes);
		}
	}
	apply_deferred(scratch);
	if (profile->streamed.count)
		snapshots_send_streamed(profile);
	if (status == RING_CORRUPT)
		heap_profile_force_corrupted(profile);
	if (status == RING_RECORD && spent >= budget_bytes)
		return ACTIVITY_BEHIND;
	return spent ? ACTIVITY_SOME : ACTIVITY_NONE;
}

enum activity records_drain(struct heap_profile *profile, uint64_t budget_bytes)
{
	return drain(profile, budget_bytes, false);
}

enum activity records_take_turn(struct heap_profile *profile, uint64_t budget_bytes)
{
	return drain(profile, budget_bytes, true);
}
