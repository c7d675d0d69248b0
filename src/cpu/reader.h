// The thread that empties the perf rings into the queue, and does nothing else. It wakes when a
// ring is a quarter full, and on a tick.
//
// Records leave it in order of time across CPUs. A pass hands on only what is older than the
// pass's own start: whatever caused such a record was in some ring by then, and so has been read.
// Younger records wait for the next pass.
#pragma once

#include "cpu/plan.h"
#include "cpu/queue.h"
#include "cpu/rings.h"
#include "cpu/sieve.h"

struct cpu_reader;

// All four must outlive the reader.
struct error *cpu_reader_start(const struct cpu_plan *plan, const perf_rings *rings,
			       struct cpu_queue *queue, struct cpu_sieve *sieve,
			       struct cpu_reader **ret);

// Makes a pass on the calling thread.
void cpu_reader_drain(struct cpu_reader *reader);

// Reports what the kernel has lost on this ring without saying so yet: it announces a loss only
// with the next record. Call it when the events are disabled and the rings drained.
void cpu_reader_settle_losses(struct cpu_reader *reader, size_t ring_index, uint64_t total_lost);

// Ends the thread, hands on all that is left and frees the reader. Accepts NULL.
void cpu_reader_stop(struct cpu_reader *reader);
