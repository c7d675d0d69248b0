// Records the blocks of the malloc heap. A hook that allocates goes like this:
//
//	if (sampler_skips(size))
//		return next(size);
//	uint64_t interval = sampler_pick(size);
//	return malloc_record(next(size), size, interval, CALLER());
#pragma once

#include "client/bitmap.h"
#include "client/sampler.h"

// Returns the block, and does nothing else if that is NULL or the interval is 0.
void *malloc_record(void *block, size_t size, uint64_t interval, const struct caller *caller);

// Before a block is freed.
void malloc_forget(void *block);
// The same for a block that bitmap_has().
void malloc_forget_recorded(void *block);

// Before a block is resized. Returns whether it was a recorded one; only then, and if it turns out
// to survive, undo it.
bool malloc_resize_begin(void *block);
void malloc_resize_undo(void *block);

// While a thread is inside a foreign allocator, what that allocates through the hooks is part of
// the outer call, and must not get a second chance of being picked.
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
