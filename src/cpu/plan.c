#include "cpu/plan.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/proc.h"
#include "cpu/open.h"
#include "cpu/probe.h"

#include <errno.h>
#include <inttypes.h>

// The kernel's clock events never fire more often than this.
#define MIN_CLOCK_PERIOD_NS 10000
// Leaves room in a record of 64 KiB for the rest of a sample.
#define LARGE_STACK_BYTES (62 * KIB)
// The large copy is taken if a ring still holds the samples of this part of a second.
#define RING_HOLDS_ONE_IN 16

static clockid_t linux_clock(enum cpu_clock clock)
{
	switch (clock) {
	case CPU_CLOCK_REALTIME:
		return CLOCK_REALTIME;
	case CPU_CLOCK_MONOTONIC:
		return CLOCK_MONOTONIC;
	case CPU_CLOCK_BOOTTIME:
		return CLOCK_BOOTTIME;
	default:
		return CLOCK_MONOTONIC_RAW;
	}
}

uint64_t cpu_config_period_ns(const struct cpu_config *config)
{
	uint64_t period = config->period ?: NS_PER_S / (config->frequency ?: CPU_DEFAULT_FREQUENCY);
	return MAX(period, MIN_CLOCK_PERIOD_NS);
}

static uint64_t allowed_frequency(uint64_t wanted)
{
	long limit = proc_read_setting("kernel/perf_event_max_sample_rate", 0);
	if (limit <= 0 || wanted <= (uint64_t)limit)
		return wanted;
	log_warning("sampling at %ld Hz, not %" PRIu64 ": kernel.perf_event_max_sample_rate allows "
		    "no more",
		    limit, wanted);
	return (uint64_t)limit;
}

static void choose_rate(struct cpu_plan *plan)
{
	const struct cpu_config *config = plan->config;
	if (config->poll_period_ms)
		return;
	plan->period = config->period;
	if (!plan->period)
		plan->frequency = config->frequency ?: CPU_DEFAULT_FREQUENCY;
	if (plan->frequency && plan->reach != CPU_REACH_TIMERS)
		plan->frequency = allowed_frequency(plan->frequency);
	const struct cpu_config allowed = { .period = plan->period, .frequency = plan->frequency };
	plan->fixed_period = cpu_event_is_clock(&config->timebase) ? cpu_config_period_ns(&allowed)
								   : plan->period;
}

// Old kernels reject what they do not know, so each newer feature is tried on a dummy first.
static bool kernel_knows(struct perf_event_attr dummy)
{
	CLEANUP(drop_fd) int fd = perf_open(&dummy, 0, PERF_ANY_CPU, -1);
	return fd >= 0;
}

static bool kernel_counts_lost(void)
{
	struct perf_event_attr dummy = perf_dummy_attr();
	dummy.read_format = PERF_FORMAT_LOST_RECORDS;
	return kernel_knows(dummy);
}

static bool kernel_inherits_to_threads_only(void)
{
	struct perf_event_attr dummy = perf_dummy_attr();
	dummy.inherit = dummy.inherit_thread = 1;
	return kernel_knows(dummy);
}

static void choose_layout(struct cpu_plan *plan)
{
	uint64_t type = PERF_SAMPLE_ALWAYS;
	// Asking for a fixed period would make software events ignore it.
	if (!plan->fixed_period)
		type |= PERF_SAMPLE_PERIOD;
	if (plan->config->follower_count || plan->reach == CPU_REACH_MACHINE)
		type |= PERF_SAMPLE_READ;
	if (plan->kernel_frames || plan->user_frames == CPU_UNWIND_DWARF ||
	    plan->user_frames == CPU_UNWIND_KERNEL_FRAME_POINTER)
		type |= PERF_SAMPLE_CALLCHAIN;
	if (plan->user_frames == CPU_UNWIND_DWARF || plan->user_frames == CPU_UNWIND_FRAME_POINTER)
		type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	plan->layout.sample_type = type;
	plan->layout.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_RUNNING |
				   (kernel_counts_lost() ? PERF_FORMAT_LOST_RECORDS : 0);
}

static void set_sampling(const struct cpu_plan *plan, struct perf_event_attr *attr)
{
	attr->freq = plan->frequency != 0;
	attr->sample_period = plan->frequency ?: plan->period;
	attr->sample_type = plan->layout.sample_type;
	attr->sample_id_all = 1;
	attr->comm = attr->comm_exec = attr->task = 1;
	attr->mmap = attr->mmap2 = plan->user_frames != CPU_UNWIND_SKIP;
	attr->exclude_idle = plan->reach == CPU_REACH_MACHINE && plan->config->callstacks &&
			     cpu_event_is_clock(&plan->config->timebase);
	attr->exclude_callchain_kernel = !plan->kernel_frames;
	attr->exclude_callchain_user = plan->user_frames == CPU_UNWIND_SKIP ||
				       plan->user_frames == CPU_UNWIND_FRAME_POINTER;
	if (attr->sample_type & PERF_SAMPLE_REGS_USER)
		attr->sample_regs_user = PERF_SAMPLED_REGISTERS;
}

static struct error *make_attrs(struct cpu_plan *plan, bool may_count_kernel)
{
	const struct cpu_config *config = plan->config;
	const struct perf_event_attr common = {
		.read_format = plan->layout.read_format,
		.inherit = plan->reach != CPU_REACH_MACHINE,
		.inherit_thread = plan->reach == CPU_REACH_TASKS && !config->follow_children &&
				  kernel_inherits_to_threads_only(),
		.exclude_kernel = !may_count_kernel,
		.exclude_hv = !may_count_kernel,
		.use_clockid = 1,
		.clockid = plan->clock,
	};
	for (size_t i = 0; i <= config->follower_count; i++) {
		plan->attrs[i] = common;
		struct error *err = cpu_event_resolve(
			i ? &config->followers[i - 1] : &config->timebase, &plan->attrs[i]);
		if (err)
			return err;
	}
	plan->attrs[0].disabled = 1;
	if (!config->poll_period_ms)
		set_sampling(plan, &plan->attrs[0]);
	return NULL;
}

// These happen only inside the kernel, so without it there would be no sample at all.
static bool needs_kernel(const struct cpu_event *event)
{
	return event->kind == CPU_EVENT_COUNTER &&
	       (event->counter == CPU_COUNTER_CONTEXT_SWITCHES ||
		event->counter == CPU_COUNTER_CPU_MIGRATIONS);
}

static struct error *plan_events(struct cpu_plan *plan)
{
	const struct cpu_config *config = plan->config;
	bool may_count_kernel = perf_may_count_kernel();
	if (!may_count_kernel && needs_kernel(&config->timebase))
		return error_wrap(cpu_probe_kernel(), "this event happens in the kernel");
	plan->kernel_excluded = !may_count_kernel && !config->timebase.modifiers;
	plan->kernel_frames = config->callstacks && config->kernel_frames && may_count_kernel;
	if (config->callstacks && config->kernel_frames == CPU_KERNEL_FRAMES_ON &&
	    !may_count_kernel)
		error_warn(error_wrap(cpu_probe_kernel(), "kernel_frames"));
	plan->max_chain_length =
		(uint32_t)proc_read_setting("kernel/perf_event_max_stack", PERF_MAX_STACK_DEPTH);
	choose_layout(plan);
	return make_attrs(plan, may_count_kernel);
}

struct error *cpu_plan_make(const struct cpu_config *config, enum cpu_reach reach,
			    struct cpu_plan *plan)
{
	*plan = (struct cpu_plan){
		.config = config,
		.reach = reach,
		.clock = linux_clock(reach == CPU_REACH_TIMERS ? CPU_CLOCK_MONOTONIC_RAW
				     : config->poll_period_ms  ? CPU_CLOCK_BOOTTIME
							       : config->clock),
		.user_frames = !config->callstacks ? CPU_UNWIND_SKIP
						   : (config->user_frames ?: CPU_UNWIND_DWARF),
	};
	if (config->scope.process_shard_count)
		plan->chosen_shard = hash_u64(monotonic_ns()) % config->scope.process_shard_count;
	choose_rate(plan);
	if (reach != CPU_REACH_TIMERS)
		return plan_events(plan);
	if (!cpu_event_is_clock(&config->timebase) || config->follower_count ||
	    config->poll_period_ms)
		return error_create("without perf events, only CPU time can be sampled");
	return NULL;
}

void cpu_plan_fit_ring(struct cpu_plan *plan, size_t ring_bytes)
{
	if (!(plan->attrs[0].sample_type & PERF_SAMPLE_STACK_USER))
		return;
	uint64_t per_second = plan->frequency;
	if (cpu_event_is_clock(&plan->config->timebase))
		per_second = NS_PER_S / plan->fixed_period + 1;
	bool has_room =
		per_second && ring_bytes / LARGE_STACK_BYTES * RING_HOLDS_ONE_IN >= per_second;
	plan->attrs[0].sample_stack_user =
		(uint32_t)MIN(has_room ? LARGE_STACK_BYTES : CPU_STACK_BYTES, ring_bytes / 8);
}
