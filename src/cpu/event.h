// What is counted or sampled: a kernel counter, a tracepoint or a raw PMU event.
#pragma once

#include "base/error.h"

struct perf_event_attr;

enum cpu_event_kind {
	CPU_EVENT_COUNTER,
	CPU_EVENT_TRACEPOINT,
	CPU_EVENT_RAW,
};

// Numbered as Perfetto's PerfEvents.Counter.
enum cpu_counter {
	CPU_COUNTER_CPU_CLOCK = 1,
	CPU_COUNTER_PAGE_FAULTS = 2,
	CPU_COUNTER_TASK_CLOCK = 3,
	CPU_COUNTER_CONTEXT_SWITCHES = 4,
	CPU_COUNTER_CPU_MIGRATIONS = 5,
	CPU_COUNTER_MINOR_FAULTS = 6,
	CPU_COUNTER_MAJOR_FAULTS = 7,
	CPU_COUNTER_ALIGNMENT_FAULTS = 8,
	CPU_COUNTER_EMULATION_FAULTS = 9,
	CPU_COUNTER_CYCLES = 10,
	CPU_COUNTER_INSTRUCTIONS = 11,
	CPU_COUNTER_CACHE_REFERENCES = 12,
	CPU_COUNTER_CACHE_MISSES = 13,
	CPU_COUNTER_BRANCHES = 14,
	CPU_COUNTER_BRANCH_MISSES = 15,
	CPU_COUNTER_BUS_CYCLES = 16,
	CPU_COUNTER_STALLED_FRONTEND = 17,
	CPU_COUNTER_STALLED_BACKEND = 18,
	CPU_COUNTER_REF_CYCLES = 19,
	CPU_COUNTER_DUMMY = 20,
};

// Bit n - 1 stands for Perfetto's EventModifier n.
enum cpu_modifier {
	CPU_COUNT_USER = 1 << 0,
	CPU_COUNT_KERNEL = 1 << 1,
	CPU_COUNT_HYPERVISOR = 1 << 2,
};

// Owns its strings, each of which may be NULL.
struct cpu_event {
	enum cpu_event_kind kind;
	enum cpu_counter counter;
	char *tracepoint; // "group:name" or "group/name".
	char *tracepoint_filter;
	char *pmu_name; // Names the raw event's PMU in place of raw_type.
	uint32_t raw_type;
	uint64_t raw_config[3];
	char *name;	    // What traces call it; NULL for perf's name.
	unsigned modifiers; // A set of enum cpu_modifier; 0 for all that the user may count.
};

// Reads one of perf's event names: `cycles`, `page-faults:u`, `L1-dcache-load-misses`, `r01c2`,
// `sched:sched_switch` or `cpu/event=0x3c,umask=0/`. On success *event is released and replaced.
struct error *cpu_event_parse(const char *text, struct cpu_event *event);

void cpu_event_copy(struct cpu_event *to, const struct cpu_event *from);
void cpu_event_deinit(struct cpu_event *event);

// The caller frees the name.
char *cpu_event_name(const struct cpu_event *event);

// Whether the event counts nanoseconds of CPU time.
bool cpu_event_is_clock(const struct cpu_event *event);

// Sets the type, config and exclusion fields, looking up tracepoints and PMUs.
struct error *cpu_event_resolve(const struct cpu_event *event, struct perf_event_attr *attr);
