// perf_event_open(), and what to tell the user when it fails.
#pragma once

#include "cpu/event.h"

#include <linux/perf_event.h>
#include <sys/types.h>

#define PERF_ALL_TASKS (-1)
#define PERF_ANY_CPU (-1)

// Task 0 is the calling thread. Returns a descriptor, or -1 and errno.
int perf_open(const struct perf_event_attr *attr, pid_t task, int cpu, int leader);

// A disabled event that counts nothing, and that anyone who may use perf events may open.
struct perf_event_attr perf_dummy_attr(void);

// Whether the user may have events that count in the kernel.
bool perf_may_count_kernel(void);

// What decides whether perf events are allowed.
struct perf_rules {
	long paranoid; // kernel.perf_event_paranoid
	bool has_seccomp_filter;
};

struct perf_rules perf_rules_read(void);

// For when not even the dummy event can be opened.
struct error *perf_refusal(int errnum, struct perf_rules rules);

// Finds out why the event could not be opened. The error's errnum is the one given.
struct error *perf_open_error(int errnum, const struct cpu_event *event,
			      const struct perf_event_attr *attr, pid_t task);
