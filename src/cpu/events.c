#include "cpu/events.h"

#include "base/file.h"
#include "base/map.h"
#include "base/proc.h"
#include "base/units.h"
#include "cpu/open.h"

#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

// A thread that is not sampled yet may start others, so the list is read until it has no news.
#define MAX_THREAD_LISTINGS 4

struct cpu_events {
	const struct cpu_plan *plan;
	size_t group_size;
	perf_rings rings;
	// For each thread, an array with a group of descriptors for each ring; -1 where none
	// opened.
	struct map tasks;
	struct perf_counters *closed; // For each ring, what closed events had counted.
};

static void warn_of_small_rings(const struct cpu_plan *plan, size_t ring_bytes)
{
	size_t wanted = plan->config->ring_pages * (size_t)sysconf(_SC_PAGESIZE);
	uint32_t copied = plan->attrs[0].sample_stack_user;
	if (wanted > ring_bytes)
		error_warn(perf_rings_hint(
			error_create("ring_buffer_pages: only %s can be locked for each CPU",
				     format_size(ring_bytes).text)));
	else if (!wanted && copied && copied < CPU_STACK_BYTES)
		error_warn(perf_rings_hint(error_create(
			"only %s can be locked for each CPU's samples, so stacks are cut at %s",
			format_size(ring_bytes).text, format_size(copied).text)));
}

struct error *cpu_events_create(struct cpu_plan *plan, struct cpu_events **ret)
{
	const struct cpu_config *config = plan->config;
	perf_rings rings = { 0 };
	struct error *err = perf_rings_open(config, plan->clock, &rings);
	if (err)
		return err;
	cpu_plan_fit_ring(plan, rings.items[0].size);
	if (!config->poll_period_ms)
		warn_of_small_rings(plan, rings.items[0].size);
	*ret = NEW(struct cpu_events);
	**ret = (struct cpu_events){ .plan = plan,
				     .group_size = 1 + config->follower_count,
				     .rings = rings,
				     .closed = xcalloc(rings.count, sizeof(struct perf_counters)) };
	return NULL;
}

static void close_all(int *fds, size_t count)
{
	// Followers first, or each would become an event of its own.
	while (count)
		drop_fd(&fds[--count]);
}

static void close_task(const struct cpu_events *events, int *fds)
{
	close_all(fds, events->rings.count * events->group_size);
	free(fds);
}

void cpu_events_destroy(struct cpu_events *events)
{
	if (!events)
		return;
	MAP_EACH(task, &events->tasks)
		close_task(events, task->pointer);
	map_deinit(&events->tasks);
	perf_rings_close(&events->rings);
	free(events->closed);
	free(events);
}

const perf_rings *cpu_events_rings(const struct cpu_events *events)
{
	return &events->rings;
}

size_t cpu_events_task_count(const struct cpu_events *events)
{
	return events->tasks.count;
}

static struct error *open_group(const struct cpu_events *events, const struct perf_ring *ring,
				pid_t task, bool on_exec, int *fds)
{
	const struct cpu_config *config = events->plan->config;
	for (size_t i = 0; i < events->group_size; i++) {
		const struct cpu_event *event = i ? &config->followers[i - 1] : &config->timebase;
		struct perf_event_attr attr = events->plan->attrs[i];
		attr.enable_on_exec = on_exec && i == 0;
		fds[i] = perf_open(&attr, task, (int)ring->cpu, i ? fds[0] : -1);
		if (fds[i] < 0)
			return perf_open_error(errno, event, &attr, task);
		const char *filter = event->tracepoint_filter;
		if (filter && filter[0] && ioctl(fds[i], PERF_EVENT_IOC_SET_FILTER, filter))
			return error_hint(
				error_from_errno(errno, "cannot filter by '%s'", filter),
				"the tracepoint's format file in /sys/kernel/tracing/events "
				"lists its fields");
	}
	if (ioctl(fds[0], PERF_EVENT_IOC_SET_OUTPUT, ring->fd) ||
	    (!on_exec && ioctl(fds[0], PERF_EVENT_IOC_ENABLE, 0)))
		return error_from_errno(errno, "cannot start sampling on CPU %u", ring->cpu);
	return NULL;
}

struct error *cpu_events_open(struct cpu_events *events, pid_t task, bool on_exec)
{
	if (map_find(&events->tasks, (uint32_t)task))
		return NULL;
	size_t count = events->rings.count * events->group_size;
	int *fds = memset(xcalloc(count, sizeof(*fds)), -1, count * sizeof(*fds));
	bool lenient = events->plan->config->ignore_open_failure;
	struct error *err = NULL;
	size_t opened = 0;
	for (size_t i = 0; i < events->rings.count && (!err || lenient); i++) {
		int *group = fds + i * events->group_size;
		struct error *failure =
			open_group(events, &events->rings.items[i], task, on_exec, group);
		if (!failure) {
			opened++;
			continue;
		}
		close_all(group, events->group_size);
		error_destroy(err);
		err = failure;
	}
	if (err && !(lenient && opened)) {
		close_task(events, fds);
		return err;
	}
	error_destroy(err);
	map_insert(&events->tasks, (uint32_t)task)->pointer = fds;
	return NULL;
}

struct error *cpu_events_open_process(struct cpu_events *events, pid_t pid)
{
	bool found = false, grew = true;
	for (int listing = 0; grew && listing < MAX_THREAD_LISTINGS; listing++) {
		CLEANUP(drop_vec) pid_list tids = { 0 };
		if (proc_list_threads(pid, &tids))
			VEC_PUSH(&tids, pid); // Let the kernel say what is wrong.
		size_t before = events->tasks.count;
		VEC_EACH(tid, &tids) {
			struct error *err = cpu_events_open(events, *tid, false);
			if (err && err->errnum != ESRCH)
				return err;
			found |= !err;
			error_destroy(err);
		}
		grew = events->tasks.count > before;
	}
	return found ? NULL : error_from_errno(ESRCH, "cannot sample process %d", pid);
}

static int leader_of(const struct cpu_events *events, const struct map_entry *task,
		     size_t ring_index)
{
	return ((const int *)task->pointer)[ring_index * events->group_size];
}

void cpu_events_disable(struct cpu_events *events)
{
	MAP_EACH(task, &events->tasks) {
		for (size_t i = 0; i < events->rings.count; i++) {
			if (leader_of(events, task, i) >= 0)
				ioctl(leader_of(events, task, i), PERF_EVENT_IOC_DISABLE, 0);
		}
	}
}

static void add_counts(const struct cpu_events *events, int leader, struct perf_counters *total)
{
	uint64_t words[2 + 2 * PERF_MAX_COUNTERS];
	ssize_t size = leader < 0 ? -1 : read(leader, words, sizeof(words));
	struct perf_counters counters;
	if (size < 0 || !perf_counters_parse(&events->plan->layout, words, (size_t)size, &counters))
		return;
	total->count = counters.count;
	for (size_t i = 0; i < counters.count; i++)
		total->values[i] += counters.values[i];
	total->time_running_ns += counters.time_running_ns;
	total->lost += counters.lost;
}

struct perf_counters cpu_events_read(const struct cpu_events *events, size_t ring_index)
{
	struct perf_counters total = events->closed[ring_index];
	MAP_EACH(task, &events->tasks)
		add_counts(events, leader_of(events, task, ring_index), &total);
	return total;
}

static bool has_ended(const struct cpu_events *events, const struct map_entry *task)
{
	struct pollfd leader = { .fd = -1 };
	for (size_t i = 0; leader.fd < 0 && i < events->rings.count; i++)
		leader.fd = leader_of(events, task, i);
	return poll(&leader, 1, 0) == 1 && (leader.revents & POLLHUP);
}

void cpu_events_close_ended(struct cpu_events *events)
{
	CLEANUP(drop_vec) VEC(struct map_entry) ended = { 0 };
	MAP_EACH(task, &events->tasks) {
		if (has_ended(events, task))
			VEC_PUSH(&ended, *task);
	}
	VEC_EACH(task, &ended) {
		for (size_t i = 0; i < events->rings.count; i++)
			add_counts(events, leader_of(events, task, i), &events->closed[i]);
		close_task(events, task->pointer);
		map_remove(&events->tasks, task->key);
	}
}
