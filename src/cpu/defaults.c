#include "cpu/defaults.h"

#include "base/alloc.h"
#include "cpu.pb-c.h"

static Trace__RawEvent *describe_raw(const struct cpu_event *event,
				     const struct perf_event_attr *attr, Trace__RawEvent *raw)
{
	trace__raw_event__init(raw);
	PB_SET(raw, type, attr->type);
	PB_SET(raw, config, event->raw_config[0]);
	PB_SET_NONZERO(raw, config1, event->raw_config[1]);
	PB_SET_NONZERO(raw, config2, event->raw_config[2]);
	return raw;
}

static Trace__FollowerEvent describe(const struct cpu_event *event,
				     const struct perf_event_attr *attr,
				     struct cpu_event_parts *parts)
{
	Trace__FollowerEvent described = TRACE__FOLLOWER_EVENT__INIT;
	described.name = event->name;
	if (event->kind == CPU_EVENT_COUNTER) {
		PB_SET(&described, counter, event->counter);
	} else if (event->kind == CPU_EVENT_TRACEPOINT) {
		trace__tracepoint__init(&parts->tracepoint);
		parts->tracepoint.name = event->tracepoint;
		parts->tracepoint.filter = event->tracepoint_filter;
		described.tracepoint = &parts->tracepoint;
	} else {
		described.raw_event = describe_raw(event, attr, &parts->raw);
	}
	described.modifiers = parts->modifiers;
	for (uint32_t bit = 0; bit < CPU_MODIFIER_COUNT; bit++) {
		if (event->modifiers & 1u << bit)
			parts->modifiers[described.n_modifiers++] = bit + 1;
	}
	return described;
}

static void describe_timebase(struct cpu_defaults *defaults, const struct cpu_plan *plan)
{
	const Trace__FollowerEvent event =
		describe(&plan->config->timebase, &plan->attrs[0], &defaults->parts[0]);
	Trace__Timebase *timebase = &defaults->timebase;
	trace__timebase__init(timebase);
	PB_SET_NONZERO(timebase, counter, event.counter);
	timebase->tracepoint = event.tracepoint;
	timebase->raw_event = event.raw_event;
	timebase->name = event.name;
	timebase->modifiers = event.modifiers;
	timebase->n_modifiers = event.n_modifiers;
	PB_SET_NONZERO(timebase, period, plan->period);
	PB_SET_NONZERO(timebase, frequency, plan->frequency);
	PB_SET_NONZERO(timebase, poll_period_ms, plan->config->poll_period_ms);
	PB_SET_NONZERO(timebase, timestamp_clock, plan->config->clock);
}

static ProtobufCBinaryData encode_setup(const struct cpu_plan *plan)
{
	CLEANUP(drop_free) char *name = cpu_event_name(&plan->config->timebase);
	CpuSetup setup = CPU_SETUP__INIT;
	setup.event = name;
	if (cpu_event_is_clock(&plan->config->timebase))
		PB_SET_NONZERO(&setup, period_ns, plan->fixed_period);
	PB_SET_NONZERO(&setup, frequency, plan->frequency);
	PB_SET_NONZERO(&setup, period, plan->period);
	PB_SET_NONZERO(&setup, kernel_excluded,
		       plan->kernel_excluded || plan->attrs[0].exclude_kernel);
	PB_SET_NONZERO(&setup, timers, plan->reach == CPU_REACH_TIMERS);
	return packet_encode(&setup.base);
}

static Trace__ClockId trace_clock(clockid_t clock)
{
	switch (clock) {
	case CLOCK_REALTIME:
		return TRACE__CLOCK_ID__REALTIME;
	case CLOCK_MONOTONIC:
		return TRACE__CLOCK_ID__MONOTONIC;
	case CLOCK_BOOTTIME:
		return TRACE__CLOCK_ID__BOOTTIME;
	default:
		return TRACE__CLOCK_ID__MONOTONIC_RAW;
	}
}

void cpu_defaults_init(struct cpu_defaults *defaults, const struct cpu_plan *plan)
{
	const struct cpu_config *config = plan->config;
	Trace__PerfSampleDefaults *samples = &defaults->samples;
	trace__perf_sample_defaults__init(samples);
	describe_timebase(defaults, plan);
	samples->timebase = &defaults->timebase;
	for (size_t i = 0; i < config->follower_count; i++) {
		defaults->followers[i] = describe(&config->followers[i], &plan->attrs[i + 1],
						  &defaults->parts[i + 1]);
		defaults->follower_list[i] = &defaults->followers[i];
	}
	samples->followers = defaults->follower_list;
	samples->n_followers = config->follower_count;
	if (config->scope.process_shard_count) {
		PB_SET(samples, process_shard_count, config->scope.process_shard_count);
		PB_SET(samples, chosen_process_shard, plan->chosen_shard);
	}
	PB_SET(samples, cairn_defaults, encode_setup(plan));

	trace__packet_defaults__init(&defaults->packet);
	PB_SET(&defaults->packet, timestamp_clock_id, trace_clock(plan->clock));
	defaults->packet.perf_sample_defaults = samples;
}

void cpu_defaults_deinit(struct cpu_defaults *defaults)
{
	free(defaults->samples.cairn_defaults.data);
}
