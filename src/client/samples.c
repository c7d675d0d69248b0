// Writes the records that carry a stack, and gets from the engine whatever rules the walk lacks.
#include "client/samples.h"

#include "arch/capture.h"
#include "client/sampler.h"
#include "client/walk.h"

enum {
	MAX_MISSES = 256, // For one stack.
	SENT_STACK_WAYS = 8,
	SENT_STACK_GROWTH = 4,
};

// Both kinds of record end in their stack key.
struct sample {
	uint64_t header; // Packed, without length and thread.
	const void *fields;
	size_t field_count; // Between the header and the key.
	const struct caller *start;
	const struct regs *interrupted; // Or NULL for an allocation.
};

// A key is in any slot of one cache line.
static inline _Atomic uint64_t *sent_ways(const struct session *session, uint64_t key)
{
	uint32_t mask = atomic_load_explicit(&session->sent_stack_mask, memory_order_relaxed);
	return &session->tables->sent_stacks[(key & mask) / SENT_STACK_WAYS * SENT_STACK_WAYS];
}

// Pairs with the release in mark_sent(), so that the stack is in the ring ahead of this use of it.
static inline bool was_sent(const struct session *session, uint64_t key)
{
	const _Atomic uint64_t *ways = sent_ways(session, key);
	uint64_t found = 0;
#pragma GCC unroll 8
	for (int way = 0; way < SENT_STACK_WAYS; way++) {
		uint64_t other = atomic_load_explicit(&ways[way], memory_order_acquire);
		found = other == key ? other : found;
		// Keeps that choice out of a branch, which could not be predicted.
		__asm__("" : "+r"(found));
	}
	return found == key;
}

// A key that is overwritten, or left behind when the table grows, is merely sent again. The part in
// use stays as small as the program's stacks allow, and so stays in the processor's caches.
static void mark_sent(struct session *session, uint64_t key)
{
	uint32_t slots = session->sent_stack_mask + 1;
	if (slots < SENT_STACK_SLOTS && session->tables->stack_keys_used > slots / 2)
		session->sent_stack_mask = slots * SENT_STACK_GROWTH - 1;
	_Atomic uint64_t *ways = sent_ways(session, key);
	uint64_t way = (key >> 32) % SENT_STACK_WAYS;
	for (int tries = 0; tries < SENT_STACK_WAYS && ways[way]; tries++)
		way = (way + 1) % SENT_STACK_WAYS;
	atomic_store_explicit(&ways[way], key, memory_order_release);
}

void samples_forget_stacks(struct session *session)
{
	for (size_t slot = 0; slot <= session->sent_stack_mask; slot++) {
		if (session->tables->sent_stacks[slot])
			session->tables->sent_stacks[slot] = 0;
	}
	session->tables->stack_keys_used = 0;
}

static inline __attribute__((always_inline)) bool begin_sample(struct session *session,
							       const struct sample *sample,
							       uint64_t words, uint64_t key,
							       struct ring_claim *claim)
{
	if (!sample->interrupted) {
		if (!ring_claim(&session->ring, words, claim))
			return false;
	} else if (!ring_try_claim(&session->ring, words, claim)) {
		session->ring.control->lost_samples++;
		return false;
	}
	ring_put_words(claim, sample->fields, sample->field_count);
	ring_put(claim, key);
	return true;
}

// Asks for missing rules until the walk gets no further. Returns false if the engine was too slow.
static bool fetch_rules(struct session *session, const struct sample *sample)
{
	struct record_miss miss = { .header.type = RECORD_MISS, .pc_exact = !!sample->interrupted };
	if (sample->interrupted)
		miss.regs = *sample->interrupted;
	regs_set(&miss.regs, REG_PC, sample->start->pc);
	regs_set(&miss.regs, REG_SP, sample->start->sp);
	regs_set(&miss.regs, REG_FP, sample->start->fp);
	for (int misses = 0; misses < MAX_MISSES; misses++) {
		uint64_t address = walk_find_missing(session, sample->start, sample->interrupted);
		if (!address || address == miss.address)
			break;
		miss.address = address;
		if (!session_ask(session, &miss, sizeof(miss), &miss.ticket, NULL))
			return false;
	}
	return true;
}

static bool take_stack_key(struct session *session)
{
	_Atomic uint32_t *used = &session->tables->stack_keys_used;
	return *used < WIRE_MAX_STACK_KEYS && atomic_fetch_add(used, 1) < WIRE_MAX_STACK_KEYS;
}

static __attribute__((noinline)) void send_with_stack(struct session *session, struct sample sample,
						      struct walk_result walk)
{
	bool engine_answers = true;
	if (walk.end == STACK_NO_RULE) {
		engine_answers = fetch_rules(session, &sample);
		walk = walk_measure(session, sample.start, sample.interrupted);
	}
	bool unwind =
		walk.end == STACK_NO_RULE || (session->ring.config.options & WIRE_CHECK_WALKS);
	struct wire_stack stack = {
		.ticket = unwind && engine_answers ? ring_take_ticket(&session->ring) : 0,
		.frame_count = (uint16_t)walk.frame_count,
		.end = (uint8_t)walk.end,
		.pc_exact = !!sample.interrupted,
	};
	uint64_t key = !unwind && take_stack_key(session) ? walk.key : 0;
	size_t regs_words = stack.ticket ? sizeof(struct regs) / sizeof(uint64_t) : 0;
	uint64_t words = sample.field_count + 3 + walk.frame_count + regs_words;
	struct ring_claim claim;
	if (!begin_sample(session, &sample, words, key, &claim)) {
		ring_drop_ticket(&session->ring, stack.ticket);
		return;
	}
	ring_put_words(&claim, &stack, 1);
	walk_write(session, sample.start, sample.interrupted, walk.frame_count, &claim);
	// This frame has to stay as it is until the engine has answered.
	struct regs regs = { 0 };
	regs_capture(&regs);
	ring_put_words(&claim, sample.interrupted ? sample.interrupted : &regs, regs_words);
	ring_commit(&claim, make_header(sample.header, words, this_thread.tid));
	uint64_t answer;
	if (stack.ticket)
		ring_await(&session->ring, stack.ticket, &answer);
	else if (key)
		mark_sent(session, key);
}

static inline __attribute__((always_inline)) void send_sample(struct session *session,
							      struct sample sample, bool recurs)
{
	uint32_t tid = session_thread_id(session);
	ring_prepare_claim(&session->ring);
	struct walk_result walk = recurs ? walk_measure_again(session, sample.start)
					 : walk_measure(session, sample.start, sample.interrupted);
	if (UNLIKELY(!was_sent(session, walk.key))) {
		// A copy, so that the usual way need not build the sample in memory.
		send_with_stack(session,
				(struct sample){ sample.header, sample.fields, sample.field_count,
						 sample.start, sample.interrupted },
				walk);
		return;
	}
	struct ring_claim claim;
	uint64_t words = sample.field_count + 2;
	if (LIKELY(begin_sample(session, &sample, words, walk.key, &claim)))
		ring_commit(&claim, make_header(sample.header, words, tid));
}

static __attribute__((cold, noinline)) void widen_interval(struct session *session, unsigned heap)
{
	uint64_t most = session->ring.config.adaptive_max_interval;
	most = most && most < SAMPLER_MAX_INTERVAL ? most : SAMPLER_MAX_INTERVAL;
	uint64_t interval = session_interval(session, heap);
	if (heap != WIRE_HEAP_MMAP && interval && interval < most)
		atomic_compare_exchange_strong(&session->ring.control->intervals[heap], &interval,
					       MIN(2 * interval, most));
}

#define SAMPLE_OF(record, record_type, start, interrupted)                                 \
	((struct sample){                                                                  \
		ring_pack_header((record)->header) |                                       \
			ring_pack_header((struct record_header){ .type = (record_type) }), \
		&(record)->header + 1, sizeof(*(record)) / sizeof(uint64_t) - 2, start,    \
		interrupted })

void session_send_alloc(struct session *session, const struct record_alloc *record,
			const struct caller *caller)
{
	const struct wire_config *config = &session->ring.config;
	if (UNLIKELY(config->options & WIRE_TIMESTAMPS))
		session_send_time(session);
	// Sampled stacks recur too seldom for trails to pay.
	send_sample(session, SAMPLE_OF(record, RECORD_ALLOC, caller, NULL), record->interval == 1);
	if (config->adaptive_free_bytes &&
	    UNLIKELY(ring_free_bytes(&session->ring) < config->adaptive_free_bytes))
		widen_interval(session, record->header.heap);
}

void session_send_cpu_sample(struct session *session, const struct record_cpu_sample *record,
			     const void *ucontext)
{
	struct regs regs;
	regs_from_ucontext(&regs, ucontext);
	struct caller start = { regs.value[REG_PC], regs.value[REG_SP], regs.value[REG_FP] };
	send_sample(session, SAMPLE_OF(record, RECORD_CPU_SAMPLE, &start, &regs), false);
}
