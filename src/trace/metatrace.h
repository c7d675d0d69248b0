// The engine's trace of itself, for the data source perfetto.metatrace. Any thread may report
// spans and counters. While no recording asks for them, each costs one branch.
//
// Report batches, not single ring records: an event takes a lock while the metatrace is on.
#pragma once

#include "base/clock.h"
#include "base/vec.h"

#include <stdatomic.h>

// Values below METATRACE_FIRST_NAMED are Perfetto's ids; the others are written by name.
enum metatrace_span {
	METATRACE_KALLSYMS_PARSE = 21,
	METATRACE_READ_TICK = 22,     // One pass over all perf buffers.
	METATRACE_READ_CPU = 23,      // One perf buffer.
	METATRACE_UNWIND_TICK = 24,   // One batch of CPU samples.
	METATRACE_UNWIND_SAMPLE = 25, // One CPU sample.
	METATRACE_UNWIND_INITIAL_ATTEMPT = 26,
	METATRACE_UNWIND_ATTEMPT = 27,
	METATRACE_MAPS_PARSE = 28,
	METATRACE_MAPS_REPARSE = 29,
	METATRACE_UNWIND_CACHE_CLEAR = 30,
	METATRACE_FIRST_NAMED = 128,
	METATRACE_HEAP_DRAIN = METATRACE_FIRST_NAMED, // One batch from a client's ring.
	METATRACE_HEAP_UNWIND,			      // One stack that the client could not walk.
	METATRACE_HEAP_DUMP,
};

enum metatrace_counter {
	METATRACE_UNWIND_QUEUE_SIZE = 4, // CPU samples waiting to be unwound.
	METATRACE_UNWIND_CURRENT_PID = 5,
	METATRACE_HEAP_RING_BYTES = METATRACE_FIRST_NAMED, // Waiting in the ring being drained.
};

extern atomic_bool metatrace_enabled;

void metatrace_add_span(enum metatrace_span span, uint64_t start_ns);
void metatrace_add_counter(enum metatrace_counter counter, int64_t value);

static inline bool metatrace_is_on(void)
{
	// Relaxed: the buffer's lock orders everything else, and a late answer loses one event.
	return UNLIKELY(atomic_load_explicit(&metatrace_enabled, memory_order_relaxed));
}

static inline void metatrace_count(enum metatrace_counter counter, int64_t value)
{
	if (metatrace_is_on())
		metatrace_add_counter(counter, value);
}

struct metatrace_scope {
	enum metatrace_span span;
	uint64_t start_ns; // 0 if the metatrace was off.
};

static inline void metatrace_scope_end(const struct metatrace_scope *scope)
{
	if (UNLIKELY(scope->start_ns))
		metatrace_add_span(scope->span, scope->start_ns);
}

// Reports a span from here to the end of the enclosing block. One for each block.
#define METATRACE_SCOPE(which)                                                           \
	CLEANUP(metatrace_scope_end)                                                     \
	__attribute__((unused)) const struct metatrace_scope metatrace_scope_##which = { \
		which, metatrace_is_on() ? boottime_ns() : 0                             \
	}

// The collecting side, for one thread.

struct metatrace_event {
	uint64_t start_ns; // CLOCK_BOOTTIME.
	uint64_t duration_ns;
	int32_t value;
	uint32_t tid;
	uint16_t id; // An enum metatrace_counter or an enum metatrace_span.
	bool is_counter;
};

struct metatrace_batch {
	VEC(struct metatrace_event) events; // The caller frees them.
	bool overran; // Later events were dropped because the buffer was full.
};

// Turning it off discards what has not been taken.
void metatrace_set_enabled(bool enabled);
struct metatrace_batch metatrace_take(void);

// NULL for an event that Perfetto knows by its id.
const char *metatrace_event_name(const struct metatrace_event *event);
