// Records the blocks of the malloc heap. See malloc_call_begin() for the part that others use.
#pragma once

#include "client/bitmap.h"
#include "client/sampler.h"

// While a thread is inside the allocator, what that allocates through the hooks is part of the
// outer call, and must not get a second chance of being picked.
struct allocator_guard {
	int64_t countdown;
	bool busy;
};

static inline struct allocator_guard allocator_enter(void)
{
	struct allocator_guard guard = { this_thread.countdown, this_thread.busy };
	this_thread.busy = true;
	this_thread.countdown = INT64_MAX;
	return guard;
}

static inline void allocator_leave(const struct allocator_guard *guard)
{
	this_thread.countdown = guard->countdown;
	this_thread.busy = guard->busy;
}
