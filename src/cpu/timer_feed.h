// How samples taken by the client's timers reach a CPU source. They travel through the heap's ring,
// and the heap's workers resolve their stacks.
#pragma once

#include "base/macros.h"

#include <sys/types.h>

struct cpu_source;
struct frame;

struct cpu_timer_sample {
	pid_t pid, tid;
	const char *argument0;
	uint32_t cpu;
	uint32_t periods; // More than 1 if the timer expired again before its signal was handled.
	uint64_t time_ns; // CLOCK_MONOTONIC_RAW.
	// Innermost first, from the recording's frame table. A cut stack ends with its frame_cut().
	const struct frame *const *frames;
	size_t frame_count;
	bool complete;
};

// The CPU time between two samples of a thread, for the client.
uint64_t cpu_source_timer_period_ns(const struct cpu_source *source);

// Any thread may call it, from cpu_source_use_timers() until the source is stopped. It copies the
// sample and never waits.
void cpu_source_feed(struct cpu_source *source, const struct cpu_timer_sample *sample);
