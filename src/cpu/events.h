// The open perf events of one source. For each task that was added, or once for the whole machine,
// there is a group on every CPU: the timebase and its followers. For the main thread only.
#pragma once

#include "cpu/plan.h"
#include "cpu/rings.h"

struct cpu_events;

// Opens the rings, and fits the plan to them. The plan must outlive the events.
struct error *cpu_events_create(struct cpu_plan *plan, struct cpu_events **ret);
void cpu_events_destroy(struct cpu_events *events); // Accepts NULL.

// They stay as they are until the events are destroyed.
const perf_rings *cpu_events_rings(const struct cpu_events *events);

// Starts to sample a thread, or PERF_ALL_TASKS, either now or at its next exec.
struct error *cpu_events_open(struct cpu_events *events, pid_t task, bool on_exec);

// The same for all threads of a running process. Those that have events already are left alone.
struct error *cpu_events_open_process(struct cpu_events *events, pid_t pid);

void cpu_events_disable(struct cpu_events *events);

// Closes the events of threads that have ended and left no heirs.
void cpu_events_close_ended(struct cpu_events *events);

size_t cpu_events_task_count(const struct cpu_events *events);

// The totals over all tasks, ended ones included, for the CPU of the ring with this index.
struct perf_counters cpu_events_read(const struct cpu_events *events, size_t ring_index);
