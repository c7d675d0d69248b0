// The message that opens a CPU sequence and says how its samples were taken.
#pragma once

#include "cpu/plan.h"
#include "trace/packet.h"

#define CPU_MODIFIER_COUNT 3

// What the description of one event may point to.
struct cpu_event_parts {
	Trace__Tracepoint tracepoint;
	Trace__RawEvent raw;
	uint32_t modifiers[CPU_MODIFIER_COUNT];
};

// Points into itself and into the plan's config, so it must not be moved.
struct cpu_defaults {
	Trace__PacketDefaults packet;
	Trace__PerfSampleDefaults samples;
	Trace__Timebase timebase;
	Trace__FollowerEvent followers[CPU_MAX_FOLLOWERS];
	Trace__FollowerEvent *follower_list[CPU_MAX_FOLLOWERS];
	struct cpu_event_parts parts[PERF_MAX_COUNTERS];
};

void cpu_defaults_init(struct cpu_defaults *defaults, const struct cpu_plan *plan);
void cpu_defaults_deinit(struct cpu_defaults *defaults);
