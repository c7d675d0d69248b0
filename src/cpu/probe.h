// Finds out, by trying, what this user may sample. Each call returns NULL if the answer is yes, and
// otherwise the cause with its remedies as hints.
#pragma once

#include "cpu/event.h"

#include <sys/types.h>

// The user's own programs, with this event (NULL for cpu-clock).
struct error *cpu_probe_own(const struct cpu_event *event);

// One running process.
struct error *cpu_probe_process(pid_t pid);

// Time spent in the kernel.
struct error *cpu_probe_kernel(void);

// Names for kernel frames.
struct error *cpu_probe_kernel_symbols(void);

// Every process on a CPU at once.
struct error *cpu_probe_all(void);

// Locked memory for rings that do not overflow. *ring_bytes is what each CPU would get.
struct error *cpu_probe_locked_memory(uint64_t *ring_bytes);

// Whether the error, from here or from a cpu_source, means that perf events as a whole are
// forbidden or missing, so that timers are the only way left.
bool cpu_error_is_refusal(const struct error *err);
