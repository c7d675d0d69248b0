// Chooses which allocations to record. Every byte has the same chance of being picked, so the
// engine's weights add up to an unbiased estimate.
#pragma once

#include "client/state.h"

#define SAMPLER_MAX_INTERVAL (UINT64_C(1) << 40)

// The whole cost of an unsampled allocation. If it returns false, go on with sampler_pick().
static inline bool sampler_skips(size_t size)
{
	if (UNLIKELY(size >= atomic_load_explicit(&this_process.threshold, memory_order_relaxed)))
		return false;
	this_thread.countdown = (int64_t)((uint64_t)this_thread.countdown - size);
	return LIKELY(this_thread.countdown >= 0);
}

// Draws an exponential gap with this mean, rounded down, and advances `*random`, which may start
// as anything. A block is picked if its size exceeds what is left of the gap.
int64_t sampler_draw_gap(uint64_t *random, uint64_t interval);

// For an allocation that was not skipped. Returns the interval to record it with, or 0.
uint64_t sampler_pick(size_t size);
