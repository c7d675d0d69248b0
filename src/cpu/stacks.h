// Turns a sample into the frames of its stack: the kernel's, then the program's. It holds the
// caches for that, and is for the worker's thread only.
#pragma once

#include "cpu/tasks.h"

// Deeper stacks are cut and marked.
#define CPU_MAX_USER_FRAMES 2048

struct cpu_stacks;
struct frame;
struct frame_table;

struct cpu_stack {
	const struct frame *const *frames; // Innermost first. Valid until the next call.
	size_t count;
	enum unwind_error error;
};

struct cpu_stacks *cpu_stacks_create(const struct cpu_plan *plan, struct frame_table *table);
void cpu_stacks_destroy(struct cpu_stacks *stacks); // Accepts NULL.

// Whether there is a program's stack to unwind, which needs the process's space.
bool cpu_sample_has_user_side(const struct perf_sample *sample);

struct cpu_stack cpu_stacks_resolve(struct cpu_stacks *stacks, struct cpu_process *process,
				    const struct perf_sample *sample);
