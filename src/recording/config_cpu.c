#include "base/alloc.h"
#include "recording/config_convert.h"

#define PERFETTO_FREQUENCY 10
#define MAX_LIST_LENGTH 65536

static char *copy_text(const char *text)
{
	return text && *text ? xstrdup(text) : NULL;
}

static struct error *convert_event(const Config__Follower *from, struct cpu_event *to)
{
	if (from->has_counter + !!from->tracepoint + !!from->raw_event > 1)
		return error_create("give only one of counter, tracepoint and raw_event");
	to->name = copy_text(from->name);
	if (from->tracepoint) {
		to->kind = CPU_EVENT_TRACEPOINT;
		to->tracepoint = copy_text(from->tracepoint->name);
		to->tracepoint_filter = copy_text(from->tracepoint->filter);
	} else if (from->raw_event) {
		const Config__RawEvent *raw = from->raw_event;
		if (raw->has_type && raw->pmu_name)
			return error_create("raw_event: give type or pmu_name, not both");
		to->kind = CPU_EVENT_RAW;
		to->pmu_name = copy_text(raw->pmu_name);
		to->raw_type = raw->type;
		to->raw_config[0] = raw->config;
		to->raw_config[1] = raw->config1;
		to->raw_config[2] = raw->config2;
	} else {
		to->kind = CPU_EVENT_COUNTER;
		to->counter =
			from->has_counter ? (enum cpu_counter)from->counter : CPU_COUNTER_CPU_CLOCK;
	}
	for (size_t i = 0; i < from->n_modifiers; i++) {
		int modifier = from->modifiers[i];
		if (modifier < CONFIG__MODIFIER__EVENT_MODIFIER_COUNT_USERSPACE ||
		    modifier > CONFIG__MODIFIER__EVENT_MODIFIER_COUNT_HYPERVISOR)
			return error_create("modifiers: there is no modifier %d", modifier);
		to->modifiers |= 1u << (modifier - 1);
	}
	return NULL;
}

static struct error *convert_timebase(const Config__Timebase *from, struct cpu_config *to)
{
	if (!!from->period + !!from->frequency + !!from->poll_period_ms > 1)
		return error_create("give only one of frequency, period and poll_period_ms");
	to->poll_period_ms = from->poll_period_ms;
	to->period = from->period;
	if (from->frequency || from->period || from->poll_period_ms)
		to->frequency = from->frequency;
	to->clock = (enum cpu_clock)from->timestamp_clock;
	// The two messages describe an event alike, under different field numbers.
	const Config__Follower event = {
		.has_counter = from->has_counter,
		.counter = from->counter,
		.tracepoint = from->tracepoint,
		.raw_event = from->raw_event,
		.name = from->name,
		.n_modifiers = from->n_modifiers,
		.modifiers = from->modifiers,
	};
	return convert_event(&event, &to->timebase);
}

static struct error *convert_followers(const Config__Perf *from, struct cpu_config *to)
{
	to->followers = xcalloc(from->n_followers + 1, sizeof(*to->followers));
	to->follower_count = from->n_followers;
	for (size_t i = 0; i < from->n_followers; i++) {
		const Config__Follower *follower = from->followers[i];
		if (!follower->has_counter && !follower->tracepoint && !follower->raw_event)
			return error_create("each needs a counter, a tracepoint or a raw_event");
		struct error *err = convert_event(follower, &to->followers[i]);
		if (err)
			return err;
	}
	return NULL;
}

static struct error *check_length(const char *field, size_t count)
{
	if (count <= MAX_LIST_LENGTH)
		return NULL;
	return error_create("%s: there are %zu, and the limit is %d", field, count,
			    MAX_LIST_LENGTH);
}

static struct error *add_pids(struct cpu_pids *list, const char *field, const int32_t *pids,
			      size_t count)
{
	struct error *err = check_length(field, count);
	for (size_t i = 0; !err && i < count; i++) {
		if (pids[i] < 0)
			return error_create("%s: %d is not a process id", field, pids[i]);
		cpu_pids_add(list, pids[i]);
	}
	return err;
}

static struct error *add_strings(struct cpu_strings *list, const char *field, char *const *strings,
				 size_t count)
{
	struct error *err = check_length(field, count);
	for (size_t i = 0; !err && i < count; i++)
		cpu_strings_add(list, strings[i]);
	return err;
}

// Appends a repeated field to a list, and names the field in an error.
#define ADD(function, list, message, field) \
	function(list, #field, (message)->field, (message)->n_##field)

static struct error *convert_scope(const Config__Scope *from, struct cpu_scope_config *to)
{
	if (from->process_shard_count && from->additional_cmdline_count)
		return error_create("process_shard_count: cannot be combined with "
				    "additional_cmdline_count");
	to->additional_cmdline_count = from->additional_cmdline_count;
	to->process_shard_count = from->process_shard_count;
	struct error *err = ADD(add_pids, &to->target_pids, from, target_pid);
	err = err ?: ADD(add_pids, &to->exclude_pids, from, exclude_pid);
	err = err ?: ADD(add_strings, &to->target_cmdlines, from, target_cmdline);
	return err ?: ADD(add_strings, &to->exclude_cmdlines, from, exclude_cmdline);
}

static Config__Scope legacy_scope(const Config__Perf *from)
{
	return (Config__Scope){
		.n_target_pid = from->n_target_pid,
		.target_pid = from->target_pid,
		.n_target_cmdline = from->n_target_cmdline,
		.target_cmdline = from->target_cmdline,
		.n_exclude_pid = from->n_exclude_pid,
		.exclude_pid = from->exclude_pid,
		.n_exclude_cmdline = from->n_exclude_cmdline,
		.exclude_cmdline = from->exclude_cmdline,
		.additional_cmdline_count = from->additional_cmdline_count,
	};
}

static struct error *convert_callstacks(const Config__Perf *from, struct cpu_config *to)
{
	const Config__Callstacks *stacks = from->callstack_sampling;
	bool kernel_frames = from->kernel_frames || (stacks && stacks->kernel_frames);
	to->callstacks = stacks || from->all_cpus;
	to->kernel_frames =
		to->callstacks && kernel_frames ? CPU_KERNEL_FRAMES_ON : CPU_KERNEL_FRAMES_OFF;
	if (stacks && stacks->user_frames)
		to->user_frames = (enum cpu_unwind_mode)stacks->user_frames;
	Config__Scope legacy = legacy_scope(from);
	return convert_scope(stacks && stacks->scope ? stacks->scope : &legacy, &to->scope);
}

static void convert_numbers(const Config__Perf *from, struct cpu_config *to)
{
	to->frequency = from->sampling_frequency ?: PERFETTO_FREQUENCY;
	to->target_cpu_count = from->n_target_cpu;
	if (from->n_target_cpu)
		to->target_cpus =
			xmemdup(from->target_cpu, from->n_target_cpu * sizeof(*from->target_cpu));
	to->ignore_open_failure = from->ignore_open_failure;
	to->ring_pages = from->ring_buffer_pages;
	to->read_period_ms = from->ring_buffer_read_period_ms;
	to->max_queue_bytes = MIN(from->max_enqueued_footprint_kb, UINT64_MAX / KIB) * KIB;
	to->max_engine_bytes = from->max_daemon_memory_kb * KIB;
	to->clear_period_ms = from->unwind_state_clear_period_ms;
	to->descriptor_timeout_ms = from->remote_descriptor_timeout_ms;
}

static void warn_of_idle_fields(const struct config_origin *origin, const Config__Perf *from)
{
	if (from->n_target_installed_by)
		config_origin_warn(origin, error_create("perf_event_config: target_installed_by: "
							"has no effect outside Android"));
	bool legacy = from->n_target_pid || from->n_target_cmdline || from->n_exclude_pid ||
		      from->n_exclude_cmdline || from->additional_cmdline_count;
	if (legacy && from->callstack_sampling && from->callstack_sampling->scope)
		config_origin_warn(origin, error_create("perf_event_config: scope: replaces the "
							"targets and exclusions outside it"));
}

struct error *config_convert_cpu(const struct config_origin *origin, struct config_source *ret)
{
	static const Config__Perf empty = CONFIG__PERF__INIT;
	const Config__Perf *from = origin->source->perf_event_config ?: &empty;
	struct cpu_config *to = ret->cpu = NEW(struct cpu_config);
	cpu_config_init(to);
	to->follow_children = false;
	convert_numbers(from, to);
	struct error *err = ADD(add_strings, &to->cpuids, from, cpuid);
	if (!err && from->timebase)
		err = error_wrap(convert_timebase(from->timebase, to), "timebase");
	err = err ?: error_wrap(convert_followers(from, to), "followers");
	err = err ?: convert_callstacks(from, to);
	err = err ?: cpu_config_check(to);
	if (err)
		return err;
	warn_of_idle_fields(origin, from);
	ret->has_targets = to->scope.target_pids.count || to->scope.target_cmdlines.count;
	return NULL;
}
