#include "heap/stacks.h"

#include "base/clock.h"
#include "trace/frames.h"
#include "trace/metatrace.h"
#include "unwind/trace_frame.h"

enum {
	MAX_CACHED_FRAMES = 1 << 18,
	MIN_IDLE_KEYS = 4096, // Fewer are not worth having the client send all the others again.
	FRAME_COST_BYTES = 64,
};

void stacks_init(struct stacks *stacks, struct space *space, struct frame_table *frame_table)
{
	*stacks = (struct stacks){ .trie = stack_trie_create(),
				   .frame_table = frame_table,
				   .space = space };
}

void stacks_deinit(struct stacks *stacks)
{
	map_deinit(&stacks->by_key);
	map_deinit(&stacks->frames_by_address);
	stack_trie_destroy(stacks->trie);
	space_destroy(stacks->space);
}

static const struct frame *cache_frame(struct stacks *stacks, uint64_t key,
				       const struct unwind_frame *frame)
{
	stacks->frame_lookups++;
	const struct frame *found = trace_frame(stacks->frame_table, stacks->space, frame);
	if (stacks->frames_by_address.count == MAX_CACHED_FRAMES)
		map_deinit(&stacks->frames_by_address);
	if (trace_frame_is_lasting(frame))
		map_insert(&stacks->frames_by_address, key)->pointer = (void *)found;
	return found;
}

static const struct frame *frame_of_walked(struct stacks *stacks, uint64_t word)
{
	const struct frame *cached = map_get_pointer(&stacks->frames_by_address, word);
	if (cached)
		return cached;
	struct unwind_frame frame =
		unwind_frame_at(stacks->scratch->unwinder, stacks->space, word & ~WIRE_FRAME_EXACT,
				!(word & WIRE_FRAME_EXACT));
	return cache_frame(stacks, word, &frame);
}

static const struct frame *frame_of_unwound(struct stacks *stacks, const struct unwind_frame *frame)
{
	// The unwinder meets modules that no record has announced, so the mapping is in the key.
	uint64_t key = hash_combine(frame->mapping ? frame->mapping->id : 0, frame->address);
	return map_get_pointer(&stacks->frames_by_address, key) ?: cache_frame(stacks, key, frame);
}

// Makes a stack of the first `count` scratch frames.
static struct resolved_stack insert(struct stacks *stacks, size_t count, enum unwind_error error)
{
	const struct frame **frames = stacks->scratch->frames;
	if (!count && error == UNWIND_COMPLETE)
		error = UNWIND_INVALID_MAP;
	if (error != UNWIND_COMPLETE)
		frames[count++] = frame_cut(stacks->frame_table, unwind_error_name(error));
	return (struct resolved_stack){ stack_trie_insert(stacks->trie, frames, count),
					error != UNWIND_COMPLETE };
}

struct resolved_stack stacks_unknown(struct stacks *stacks)
{
	return insert(stacks, 0, UNWIND_INVALID_MAP);
}

static struct resolved_stack insert_walked(struct stacks *stacks, const struct wire_stack *sent)
{
	static const enum unwind_error errors[STACK_ENDS] = {
		[STACK_COMPLETE] = UNWIND_COMPLETE,
		[STACK_TOO_DEEP] = UNWIND_MAX_FRAMES_EXCEEDED,
		[STACK_NO_RULE] = UNWIND_NO_INFO,
		[STACK_BAD_FRAME] = UNWIND_MEMORY_INVALID,
	};
	for (size_t i = 0; i < sent->frame_count; i++)
		stacks->scratch->frames[i] = frame_of_walked(stacks, sent->frames[i]);
	return insert(stacks, sent->frame_count, errors[sent->end]);
}

static void note_unwind_time(struct stacks *stacks, uint64_t start_ns)
{
	uint64_t us = (monotonic_ns() - start_ns) / NS_PER_US;
	int bit_length = us ? 64 - __builtin_clzll(us) : 0;
	stacks->unwind_times.buckets[MIN(bit_length, UNWIND_TIME_BUCKETS - 1)]++;
	stacks->unwind_times.total_us += us;
}

static void compare_walks(struct stacks *stacks, const struct wire_stack *sent,
			  struct unwind_result unwound)
{
	// A walk that the client gave up has to agree as far as it goes.
	bool same = sent->end == STACK_COMPLETE
			    ? unwound.count == sent->frame_count && unwound.error == UNWIND_COMPLETE
			    : unwound.count >= sent->frame_count;
	for (size_t i = 0; same && i < sent->frame_count; i++)
		same = stacks->scratch->unwound[i].pc == (sent->frames[i] & ~WIRE_FRAME_EXACT);
	stacks->walks_compared++;
	stacks->walks_differing += !same;
}

// An allocation's registers are taken inside the client, whose frames its own walk leaves out.
static size_t drop_client_frames(struct unwind_frame *frames, size_t count)
{
	const struct mapping *client = count ? frames[0].mapping : NULL;
	size_t kept = 0;
	for (size_t i = 0; client && i < count; i++)
		if (frames[i].mapping != client)
			frames[kept++] = frames[i];
	return kept;
}

// Unwinds the waiting thread. The client's own frames stand if that gets no further.
static struct resolved_stack insert_unwound(struct stacks *stacks, struct ring_reader *ring,
					    const struct wire_stack *sent)
{
	METATRACE_SCOPE(METATRACE_HEAP_UNWIND);
	struct stack_scratch *scratch = stacks->scratch;
	struct unwind_input input = { .regs = *wire_stack_regs(sent),
				      .pc_is_return_address = !sent->pc_exact };
	uint64_t start_ns = monotonic_ns();
	struct unwind_result result = unwind_stack(scratch->unwinder, stacks->space, &input,
						   scratch->unwound, WIRE_MAX_FRAMES);
	note_unwind_time(stacks, start_ns);
	if (!sent->pc_exact)
		result.count = drop_client_frames(scratch->unwound, result.count);
	if (!ring_answer(ring, sent->ticket, 0))
		return insert_walked(stacks, sent);
	if (stacks->check_walks)
		compare_walks(stacks, sent, result);
	if (result.error != UNWIND_COMPLETE && result.count <= sent->frame_count)
		return insert_walked(stacks, sent);
	for (size_t i = 0; i < result.count; i++)
		scratch->frames[i] = frame_of_unwound(stacks, &scratch->unwound[i]);
	return insert(stacks, result.count, result.error);
}

static void remember(struct stacks *stacks, uint64_t key, struct resolved_stack resolved)
{
	struct map_entry *entry = map_insert(&stacks->by_key, key);
	struct stack *previous = stacks_unpack(entry->value).stack;
	entry->value = (uintptr_t)stack_ref(resolved.stack) | KEY_USED |
		       (resolved.incomplete ? KEY_INCOMPLETE : 0);
	if (previous)
		stack_unref(stacks->trie, previous);
}

struct resolved_stack stacks_define(struct stacks *stacks, struct ring_reader *ring, uint64_t key,
				    const struct wire_stack *sent)
{
	struct resolved_stack resolved =
		sent->ticket ? insert_unwound(stacks, ring, sent) : insert_walked(stacks, sent);
	// Forgotten keys linger beside the new ones for a while.
	if (key && stacks->by_key.count < 2 * (size_t)WIRE_MAX_STACK_KEYS)
		remember(stacks, key, resolved);
	return resolved;
}

void stacks_load_module(struct stacks *stacks, struct ring_reader *ring, struct rulebook *rules,
			const struct record_module *module)
{
	ring_answer(ring, module->ticket, rulebook_load_module(rules, stacks->space, module));
	map_deinit(&stacks->frames_by_address);
}

void stacks_serve_miss(struct stacks *stacks, struct ring_reader *ring, struct rulebook *rules,
		       const struct record_miss *miss)
{
	METATRACE_SCOPE(METATRACE_HEAP_UNWIND);
	uint64_t start_ns = monotonic_ns();
	rulebook_serve_miss(rules, stacks->scratch->unwinder, stacks->space, miss);
	ring_answer(ring, miss->ticket, 0);
	note_unwind_time(stacks, start_ns);
	// While the program runs on, and until it asks for something else.
	unsigned nth = 0;
	while (ring_is_last_ticket(ring, miss->ticket) &&
	       rulebook_publish_nearby(rules, stacks->space, miss->address, nth))
		nth++;
}

static void drop_idle_keys(struct stacks *stacks)
{
	struct map kept = { 0 };
	MAP_EACH(entry, &stacks->by_key) {
		if (entry->value & KEY_USED)
			map_insert(&kept, entry->key)->value = entry->value;
		else
			stack_unref(stacks->trie, stacks_unpack(entry->value).stack);
	}
	map_deinit(&stacks->by_key);
	stacks->by_key = kept;
}

// Returns how many keys were not used since the last call.
static size_t age_keys(struct stacks *stacks)
{
	size_t idle = 0;
	MAP_EACH(entry, &stacks->by_key) {
		idle += !(entry->value & KEY_USED);
		entry->value &= ~(uint64_t)KEY_USED;
	}
	return idle;
}

void stacks_sweep(struct stacks *stacks, struct ring_reader *ring)
{
	_Atomic uint32_t *requests = &ring->control->requests;
	// Keys do not age meanwhile, or one that the client has sent again could be dropped.
	if (stacks->forgetting == KEYS_ASKED_TO_FORGET) {
		if (!(atomic_load(requests) & WIRE_REQUEST_FORGET_STACKS))
			stacks->forgetting = KEYS_FORGOTTEN;
		return;
	}
	if (stacks->forgetting == KEYS_FORGOTTEN) {
		drop_idle_keys(stacks);
		stacks->forgetting = KEYS_KEPT;
	}
	size_t idle = age_keys(stacks);
	if (idle >= MIN_IDLE_KEYS && idle > stacks->by_key.count / 4 * 3) {
		atomic_fetch_or(requests, WIRE_REQUEST_FORGET_STACKS);
		stacks->forgetting = KEYS_ASKED_TO_FORGET;
	}
}

size_t stacks_memory_bytes(const struct stacks *stacks)
{
	return stack_trie_size(stacks->trie) * (sizeof(struct stack) + sizeof(void *)) +
	       (stacks->by_key.capacity + stacks->frames_by_address.capacity) *
		       sizeof(struct map_entry) +
	       stacks->frames_by_address.count * FRAME_COST_BYTES;
}
