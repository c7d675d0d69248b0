// One look at a process's resident memory.
#pragma once

#include "memory.pb-c.h"
#include "memory/owners.h"

// The kernel's totals, in bytes.
struct memory_counters {
	uint64_t virtual, anonymous, file, shared, swapped;
};

static inline uint64_t memory_counters_resident(const struct memory_counters *counters)
{
	return counters->anonymous + counters->file + counters->shared;
}

// False if the process has ended or has no memory. It takes no lock of the process's.
bool memory_counters_read(pid_t pid, struct memory_counters *counters);

struct split_input {
	pid_t pid;
	int mem_fd; // Or -1.
	owner_map owners;
	uint64_t allocator_resident; // The allocator's own figure, or 0.
};

// Sets the totals and the parts. False if the process has ended or may not be looked into.
bool memory_split_read(const struct split_input *input, MemorySplit *split);
