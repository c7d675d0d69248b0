// The CPU source: samples with perf events, unwinds, and writes the samples to a sink.
//
// A reader thread only drains the kernel's rings; a second thread unwinds and writes. Call all of
// these on the main thread. Create a source, then start it in one of four ways:
//
//   cpu_source_add_child()     a program that cairn starts
//   cpu_source_add_process()   running processes
//   cpu_source_add_scope()     whatever the config's scope admits, now or later
//   cpu_source_use_timers()    samples from the client's timers, where perf events are forbidden
#pragma once

#include "cpu/config.h"

struct cpu_source;
struct frame_table;
struct loop;
struct notes;
struct sink;

// The recording's own, all of which must outlive the source.
struct cpu_output {
	struct sink *sink;
	struct frame_table *frames;
	struct notes *notes;
};

// Each may be NULL. They are called from the loop, and may destroy the source.
struct cpu_callbacks {
	// The source passed max_engine_bytes, said so in the trace and stopped sampling.
	void (*guardrail)(void *context);
	// All that was sampled before cpu_source_stop() is in the sink.
	void (*stopped)(void *context);
	void *context;
};

struct cpu_stats {
	uint64_t samples;	  // Written.
	uint64_t complete_stacks; // Of those, the ones that reach their thread's first frame.
	uint64_t lost;		  // Records that the kernel had no room for.
	uint64_t skipped;	  // Read, but not unwound; the trace has the reasons.
	uint64_t thinned;     // Left out to stay under the size limit, and made up for by weights.
	bool kernel_excluded; // The user may not sample the kernel, so its time is not shown.
};

// Checks and copies the config. Opens nothing and starts no thread yet, so the caller may still
// fork. The loop must outlive the source.
struct error *cpu_source_create(const struct cpu_config *config, struct loop *loop,
				struct cpu_output output, struct cpu_callbacks callbacks,
				struct cpu_source **ret);

// Samples a single-threaded process that is waiting to call exec, from that exec on. It need not
// be a child of the caller. After an error nothing was written, and timers can still be used.
struct error *cpu_source_add_child(struct cpu_source *source, pid_t pid);

// Samples all threads of a running process and, with follow_children, its present and future
// descendants. Call it once for each process; adding one twice does no harm.
struct error *cpu_source_add_process(struct cpu_source *source, pid_t pid);

// Samples every CPU and keeps what the scope admits, but never cairn itself. For a user who may
// not do that, it follows the admitted processes that they may sample, and looks for new ones
// several times a second.
struct error *cpu_source_add_scope(struct cpu_source *source);

// Expects samples through cpu/timer_feed.h. Fails unless the timebase is a clock.
struct error *cpu_source_use_timers(struct cpu_source *source);

// Cheap enough for a status line. Final once the source has stopped.
struct cpu_stats cpu_source_stats(const struct cpu_source *source);

// Returns when what was sampled so far is in the sink, or after timeout_ms, with false.
bool cpu_source_flush(struct cpu_source *source, unsigned timeout_ms);

// The next packet starts its sequence afresh, with the defaults and no interned data.
void cpu_source_clear_incremental_state(struct cpu_source *source);

// Disables the events and returns. The rings are then drained and every sample is unwound and
// written, after which `stopped` is called. It is called once, also if nothing was ever started.
void cpu_source_stop(struct cpu_source *source);

// Stops the source if need be and waits for its threads, so it also serves as a stop that blocks.
// No callback follows. The final figures go to *stats unless that is NULL. Accepts a NULL source.
void cpu_source_destroy(struct cpu_source *source, struct cpu_stats *stats);
