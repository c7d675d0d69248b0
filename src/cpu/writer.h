// Writes one source's sequence of packets. For the worker's thread only.
#pragma once

#include "cpu/plan.h"
#include "cpu/source.h"
#include "cpu/stacks.h"
#include "trace/packet.h"

struct cpu_writer;

// One sample as the trace has it.
struct cpu_row {
	uint64_t time;
	uint32_t cpu;
	pid_t pid, tid;	  // 0 for a poll of the counters.
	uint16_t misc;	  // From the record's header.
	uint64_t *counts; // The CPU's running totals: the timebase's, then the followers'.
	uint32_t weight;
	uint64_t period;	// 0 unless the kernel varies it.
	struct cpu_stack stack; // May be empty.
	Trace__SkipReason skipped;
};

// Opens the sequence and writes its defaults.
struct cpu_writer *cpu_writer_create(const struct cpu_plan *plan, struct cpu_output output);
void cpu_writer_destroy(struct cpu_writer *writer);

void cpu_writer_row(struct cpu_writer *writer, const struct cpu_row *row);
void cpu_writer_loss(struct cpu_writer *writer, uint32_t cpu, uint64_t count);
void cpu_writer_guardrail(struct cpu_writer *writer);

// cpu_time_ns is 0 if it is not known.
void cpu_writer_usage(struct cpu_writer *writer, uint64_t cpu_time_ns, uint64_t thinned);

void cpu_writer_flush(struct cpu_writer *writer);
void cpu_writer_clear_incremental_state(struct cpu_writer *writer);

// Frees the stacks seen so far. One that comes again is written again.
void cpu_writer_release_stacks(struct cpu_writer *writer);
