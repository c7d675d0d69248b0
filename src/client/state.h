// The client's variables that hooks read on every call.
#pragma once

#include "client/client.h"

enum {
	PAGE_BYTES = 4096,
	ADDRESS_BITS = 47,
	LEAF_SPAN_BITS = 28, // Each leaf of the bitmap covers this much address space.
	LEAF_COUNT = 1 << (ADDRESS_BITS - LEAF_SPAN_BITS),
};

// The kernel zeroes this in a forked child, however it was forked. A child therefore starts with no
// session and an empty bitmap, and its first allocation takes the slow path.
struct process_state {
	// Blocks of this size or more take the slow path: the interval, or 0 in exact mode.
	_Alignas(PAGE_BYTES) _Atomic uint64_t threshold;
	struct session *_Atomic session;
	atomic_bool settled;  // Start-up, or what follows a fork, has begun in this process.
	atomic_bool changing; // Some thread is starting or ending a session.
	// Last, so that free(NULL) finds its slot in a page that is there already.
	_Alignas(64) _Atomic uint64_t *_Atomic leaves[LEAF_COUNT];
};

// All zeros in a new thread. Only the thread and its signal handlers touch it.
struct thread_state {
	int64_t countdown; // Bytes before the next picked byte; negative once it is reached.
	uint64_t interval; // What the countdown was drawn with; 0 if it only paces polling.
	uint64_t random;
	uint64_t last_block; // The last recorded one, and the countdown just after it.
	int64_t last_countdown;
	uint64_t readable_pages; // Of its stack: see readable.h.
	uint32_t generation;	 // Of the session that knows this thread.
	uint32_t tid;
	uint32_t last_poll_ms;
	uint16_t poll_bytes;
	bool busy; // Inside the allocator or the client's start-up: record no allocations.
};

// A fresh page that is read and then written takes two faults. This write, which changes nothing,
// makes it one.
static inline void fault_in_for_writing(_Atomic uint64_t *word)
{
	atomic_compare_exchange_strong(word, &(uint64_t){ 0 }, 0);
}

extern HIDDEN struct process_state this_process;
extern HIDDEN CLIENT_TLS struct thread_state this_thread;
