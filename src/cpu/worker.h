// The thread that takes items from the queue, unwinds the samples among them and writes them.
#pragma once

#include "cpu/plan.h"
#include "cpu/queue.h"
#include "cpu/sieve.h"
#include "cpu/source.h"

struct cpu_worker;

// All of it must outlive the worker.
struct cpu_worker_setup {
	const struct cpu_plan *plan;
	struct cpu_output output;
	struct cpu_queue *queue;
	struct cpu_sieve *sieve;
	// Called on the worker's thread when it has handled CPU_ITEM_STOP and closed its sequence.
	void (*on_stopped)(void *context);
	void *context;
};

struct error *cpu_worker_start(const struct cpu_worker_setup *setup, struct cpu_worker **ret);

struct cpu_stats cpu_worker_stats(struct cpu_worker *worker);

// Returns when all that is in the queue now is in the sink, or after the timeout, with false.
bool cpu_worker_flush(struct cpu_worker *worker, uint64_t timeout_ns);

// Waits for the worker to reach CPU_ITEM_STOP, and frees it.
struct cpu_stats cpu_worker_finish(struct cpu_worker *worker);
