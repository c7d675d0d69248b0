#include "cpu/config.h"

#include "base/alloc.h"

#include <inttypes.h>
#include <string.h>

#define MAX_RING_PAGES (1u << 18)

void cpu_pids_add(struct cpu_pids *list, pid_t pid)
{
	list->items = xreallocarray(list->items, list->count + 1, sizeof(*list->items));
	list->items[list->count++] = pid;
}

void cpu_strings_add(struct cpu_strings *list, const char *text)
{
	list->items = xreallocarray(list->items, list->count + 1, sizeof(*list->items));
	list->items[list->count++] = xstrdup(text);
}

static void *copy_array(const void *items, size_t count, size_t size)
{
	return count ? xmemdup(items, count * size) : NULL;
}

static void own_pids(struct cpu_pids *list)
{
	list->items = copy_array(list->items, list->count, sizeof(*list->items));
}

static void own_strings(struct cpu_strings *list)
{
	char **items = copy_array(list->items, list->count, sizeof(*items));
	for (size_t i = 0; i < list->count; i++)
		items[i] = xstrdup(items[i]);
	list->items = items;
}

static void free_strings(struct cpu_strings *list)
{
	for (size_t i = 0; i < list->count; i++)
		free(list->items[i]);
	free(list->items);
}

void cpu_config_init(struct cpu_config *config)
{
	*config = (struct cpu_config){
		.timebase = { .kind = CPU_EVENT_COUNTER, .counter = CPU_COUNTER_CPU_CLOCK },
		.frequency = CPU_DEFAULT_FREQUENCY,
		.callstacks = true,
		.user_frames = CPU_UNWIND_DWARF,
		.kernel_frames = CPU_KERNEL_FRAMES_IF_ALLOWED,
		.follow_children = true,
	};
}

void cpu_config_copy(struct cpu_config *to, const struct cpu_config *from)
{
	*to = *from;
	cpu_event_copy(&to->timebase, &from->timebase);
	to->followers = copy_array(from->followers, from->follower_count, sizeof(*to->followers));
	for (size_t i = 0; i < from->follower_count; i++)
		cpu_event_copy(&to->followers[i], &from->followers[i]);
	to->target_cpus =
		copy_array(from->target_cpus, from->target_cpu_count, sizeof(*to->target_cpus));
	own_pids(&to->scope.target_pids);
	own_pids(&to->scope.exclude_pids);
	own_strings(&to->scope.target_cmdlines);
	own_strings(&to->scope.exclude_cmdlines);
	own_strings(&to->scope.target_names);
	own_strings(&to->cpuids);
}

void cpu_config_deinit(struct cpu_config *config)
{
	cpu_event_deinit(&config->timebase);
	for (size_t i = 0; i < config->follower_count; i++)
		cpu_event_deinit(&config->followers[i]);
	free(config->followers);
	free(config->target_cpus);
	free(config->scope.target_pids.items);
	free(config->scope.exclude_pids.items);
	free_strings(&config->scope.target_cmdlines);
	free_strings(&config->scope.exclude_cmdlines);
	free_strings(&config->scope.target_names);
	free_strings(&config->cpuids);
	*config = (struct cpu_config){ 0 };
}

static struct error *check_event(const struct cpu_event *event)
{
	if (event->kind == CPU_EVENT_COUNTER &&
	    (event->counter < CPU_COUNTER_CPU_CLOCK || event->counter > CPU_COUNTER_DUMMY))
		return error_create("counter: there is no counter %d", (int)event->counter);
	if (event->kind == CPU_EVENT_TRACEPOINT &&
	    (!event->tracepoint || !strpbrk(event->tracepoint, ":/")))
		return error_create("tracepoint.name: expected group/name or group:name");
	if (event->kind == CPU_EVENT_RAW && event->pmu_name && event->raw_type)
		return error_create("raw_event: give type or pmu_name, not both");
	return NULL;
}

static struct error *check_events(const struct cpu_config *config)
{
	if (config->follower_count > CPU_MAX_FOLLOWERS)
		return error_create("followers: there are %zu, and the limit is %d",
				    config->follower_count, CPU_MAX_FOLLOWERS);
	struct error *err = error_wrap(check_event(&config->timebase), "timebase");
	for (size_t i = 0; !err && i < config->follower_count; i++)
		err = error_wrap(check_event(&config->followers[i]), "followers");
	return err;
}

struct error *cpu_config_check(const struct cpu_config *config)
{
	if (config->poll_period_ms && config->callstacks)
		return error_create("poll_period_ms: polling reads counters and cannot take "
				    "stacks; remove callstack_sampling, or give a frequency");
	if (config->period > INT64_MAX)
		return error_create("period: %" PRIu64 " is too large", config->period);
	if (config->clock > CPU_CLOCK_BOOTTIME)
		return error_create("timestamp_clock: there is no clock %d", (int)config->clock);
	if (config->user_frames > CPU_UNWIND_KERNEL_FRAME_POINTER)
		return error_create("user_frames: there is no unwind mode %d",
				    (int)config->user_frames);
	if (config->ring_pages &&
	    (!is_power_of_two(config->ring_pages) || config->ring_pages > MAX_RING_PAGES))
		return error_create("ring_buffer_pages: %" PRIu32 " is not a power of two up to %u",
				    config->ring_pages, MAX_RING_PAGES);
	return check_events(config);
}
