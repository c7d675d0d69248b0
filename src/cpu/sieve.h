// Lets the reader drop the samples of processes that the worker has found to be out of scope, so
// that a busy machine cannot fill the queue with them.
//
// The reader stamps each sample with its process and that process's generation, which moves on
// whenever the verdict might change. The worker rejects stamps, so a late verdict harms nothing.
// A zeroed sieve passes everything.
#pragma once

#include "base/macros.h"

#include <stdatomic.h>
#include <sys/types.h>

#define CPU_SIEVE_SLOTS 1024

struct cpu_sieve {
	uint32_t generations[CPU_SIEVE_SLOTS]; // The reader's.
	// Relaxed throughout: a stamp stands for itself, and a stale one only passes a sample.
	_Atomic uint64_t rejected[CPU_SIEVE_SLOTS];
};

static inline void cpu_sieve_renew(struct cpu_sieve *sieve, pid_t pid)
{
	sieve->generations[(uint32_t)pid % CPU_SIEVE_SLOTS]++;
}

// The epoch renews all processes at once. The pid is not 0.
static inline uint64_t cpu_sieve_stamp(const struct cpu_sieve *sieve, pid_t pid, uint32_t epoch)
{
	uint32_t generation = sieve->generations[(uint32_t)pid % CPU_SIEVE_SLOTS] + epoch;
	return (uint64_t)generation << 32 | (uint32_t)pid;
}

static inline bool cpu_sieve_passes(struct cpu_sieve *sieve, uint64_t stamp)
{
	return atomic_load_explicit(&sieve->rejected[stamp % CPU_SIEVE_SLOTS],
				    memory_order_relaxed) != stamp;
}

static inline void cpu_sieve_reject(struct cpu_sieve *sieve, uint64_t stamp)
{
	atomic_store_explicit(&sieve->rejected[stamp % CPU_SIEVE_SLOTS], stamp,
			      memory_order_relaxed);
}
