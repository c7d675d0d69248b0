// A config worked out against what this user may do on this machine. Once made it does not change,
// and all of a source's threads read it.
#pragma once

#include "cpu/record.h"

#include <time.h>

// How much of the stack a sample copies, unless the rings are large or very small.
#define CPU_STACK_BYTES (32 * KIB)

enum cpu_reach {
	CPU_REACH_TASKS,   // Events on the added tasks, which their children inherit.
	CPU_REACH_FOUND,   // The same, on the processes that a search of /proc finds.
	CPU_REACH_MACHINE, // Events on whole CPUs.
	CPU_REACH_TIMERS,
};

struct cpu_plan {
	const struct cpu_config *config;
	enum cpu_reach reach;
	clockid_t clock;
	uint64_t frequency; // One of these two, unless counters are polled.
	uint64_t period;
	uint64_t fixed_period; // What each sample stands for; 0 if the kernel varies it.
	bool kernel_excluded;  // For want of rights, not by choice.
	bool kernel_frames;
	enum cpu_unwind_mode user_frames;
	uint32_t max_chain_length; // Of the kernel's and the user's parts together.
	uint32_t chosen_shard;
	struct perf_layout layout;
	struct perf_event_attr attrs[PERF_MAX_COUNTERS]; // The timebase's, then the followers'.
};

struct error *cpu_plan_make(const struct cpu_config *config, enum cpu_reach reach,
			    struct cpu_plan *plan);

// Chooses how much of the stack each sample copies.
void cpu_plan_fit_ring(struct cpu_plan *plan, size_t ring_bytes);

// The CPU time between samples that the config asks for, if its timebase is a clock.
uint64_t cpu_config_period_ns(const struct cpu_config *config);
