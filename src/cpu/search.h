// Searches /proc for processes that the scope admits, for a user who may not sample whole CPUs.
// For the main thread only.
#pragma once

#include "cpu/plan.h"

#define CPU_SEARCH_PERIOD_MS 100

struct cpu_search;

// Starts to sample a process, and returns whether that worked.
typedef bool cpu_search_callback(void *context, pid_t pid);

struct cpu_search *cpu_search_create(const struct cpu_plan *plan);
void cpu_search_destroy(struct cpu_search *search); // Accepts NULL.

// Calls back once for each admitted process that has not inherited events from its parent.
void cpu_search_run(struct cpu_search *search, cpu_search_callback *follow, void *context);
