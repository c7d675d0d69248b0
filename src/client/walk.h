// Walks this thread's stack with the engine's rules. It stores no frames: the first walk only sums
// the stack up in a key, and only a stack that is new is walked again, straight into the ring.
#pragma once

#include "client/session.h"

struct walk_result {
	uint64_t key; // Never 0.
	uint32_t frame_count;
	uint32_t end; // enum stack_end
};

// The client's own frames are left out, unless the start is an interrupted one.
struct walk_result walk_measure(struct session *session, const struct caller *start,
				bool interrupted);

// The same result, sooner if the last walk from here found the same stack, and later if not.
struct walk_result walk_measure_again(struct session *session, const struct caller *start);

// Puts exactly the `frame_count` frames that walk_measure() counted.
void walk_write(struct session *session, const struct caller *start, bool interrupted,
		uint32_t frame_count, struct ring_claim *claim);

// Where walk_measure() stopped with STACK_NO_RULE: the lookup address that the table has nothing
// for, or 0 if only the engine can unwind that frame.
uint64_t walk_find_missing(struct session *session, const struct caller *start, bool interrupted);

static inline uint64_t walk_mix(uint64_t sum, uint64_t value)
{
	unsigned __int128 product = (unsigned __int128)(sum ^ value) * UINT64_C(0x9e3779b97f4a7c15);
	return (uint64_t)product ^ (uint64_t)(product >> 64);
}
