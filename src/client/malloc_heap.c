#include "client/malloc_heap.h"

#include "client/dormant.h"
#include "client/session.h"

static void set_threshold(uint64_t threshold)
{
	if (atomic_load_explicit(&this_process.threshold, memory_order_relaxed) != threshold)
		atomic_store_explicit(&this_process.threshold, threshold, memory_order_relaxed);
}

static void start_countdown(uint64_t interval)
{
	this_thread.interval = interval;
	this_thread.countdown = interval > 1 ? sampler_draw_gap(&this_thread.random, interval) : 0;
}

// With nothing to record, the countdown only says when to look for a session again.
static __attribute__((noinline)) uint64_t pick_nothing(void)
{
	this_thread.interval = 0;
	this_thread.countdown = dormant_poll_bytes();
	set_threshold(DORMANT_MAX_POLL_BYTES);
	// Another thread may have started a session meanwhile, whose threshold this has undone.
	struct session *session = client_current_session();
	if (session && session_interval(session, WIRE_HEAP_MALLOC))
		set_threshold(0);
	return 0;
}

// The thread's countdown was not drawn with this interval, or not drawn at all.
static __attribute__((noinline)) uint64_t pick_afresh(uint64_t interval, size_t size)
{
	uint64_t old = this_thread.interval;
	bool was_picked = old && this_thread.countdown < 0;
	start_countdown(interval);
	if (was_picked)
		return old;
	if (size >= interval || interval == 1)
		return interval;
	this_thread.countdown -= (int64_t)size;
	if (this_thread.countdown >= 0)
		return 0;
	start_countdown(interval);
	return interval;
}

uint64_t sampler_pick(size_t size)
{
	if (UNLIKELY(this_thread.busy))
		return 0;
	struct session *session = client_session_inline(REQUESTS_IN_MALLOC);
	uint64_t interval = 0;
	if (LIKELY(session))
		interval = atomic_load_explicit(&session->ring.control->intervals[WIRE_HEAP_MALLOC],
						memory_order_relaxed);
	if (UNLIKELY(!interval))
		return pick_nothing();
	session_thread_id(session);
	set_threshold(interval > 1 ? interval : 0);
	if (UNLIKELY(interval != this_thread.interval))
		return pick_afresh(interval, size);
	if (this_thread.countdown < 0) {
		start_countdown(interval);
		return interval;
	}
	// It came here for its size, but the threshold may have been out of date.
	return size >= interval || interval == 1 ? interval : pick_afresh(interval, size);
}

void *malloc_record(void *block, size_t size, uint64_t interval, const struct caller *caller)
{
	struct session *session = atomic_load_explicit(&this_process.session, memory_order_acquire);
	if (UNLIKELY(!interval || !block || !session))
		return block;
	if (UNLIKELY(!bitmap_add((uint64_t)block))) {
		ring_fail(&session->ring, CLIENT_NO_MEMORY);
		return block;
	}
	struct record_alloc record = { .address = (uint64_t)block,
				       .size = size,
				       .interval = interval };
	session_send_alloc(session, &record, caller);
	this_thread.last_block = (uint64_t)block;
	this_thread.last_countdown = this_thread.countdown;
	return block;
}

static inline __attribute__((always_inline)) void send_free(enum record_type type, unsigned flags,
							    void *block)
{
	struct session *session = atomic_load_explicit(&this_process.session, memory_order_acquire);
	if (UNLIKELY(!session))
		return;
	if (UNLIKELY(!ring_is_open(&session->ring))) {
		client_update_session(0);
		return;
	}
	enum {
		WORDS = sizeof(struct record_free) / sizeof(uint64_t)
	};
	struct record_header header = { .type = (uint8_t)type, .flags = (uint8_t)flags };
	uint32_t tid = session_thread_id(session);
	struct ring_claim claim;
	if (LIKELY(ring_claim(&session->ring, WORDS, &claim))) {
		ring_put(&claim, (uint64_t)block);
		ring_commit(&claim, make_header(ring_pack_header(header), WORDS, tid));
	}
}

// Any later allocation would have moved the countdown or become the last block.
static unsigned temporary_flag(void *block)
{
	return (uint64_t)block == this_thread.last_block &&
			       this_thread.countdown == this_thread.last_countdown
		       ? RECORD_TEMPORARY
		       : 0;
}

void malloc_forget_recorded(void *block)
{
	bitmap_remove((uint64_t)block);
	send_free(RECORD_FREE, temporary_flag(block), block);
}

void malloc_forget(void *block)
{
	if (bitmap_has((uint64_t)block))
		malloc_forget_recorded(block);
}

bool malloc_resize_begin(void *block)
{
	if (!bitmap_has((uint64_t)block))
		return false;
	bitmap_remove((uint64_t)block);
	send_free(RECORD_FREE, RECORD_PROVISIONAL | temporary_flag(block), block);
	return true;
}

void malloc_resize_undo(void *block)
{
	if (client_current_session() && bitmap_add((uint64_t)block))
		send_free(RECORD_UNDO_FREE, 0, block);
}
