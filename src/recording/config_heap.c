#include "base/alloc.h"
#include "recording/config_convert.h"

#include <inttypes.h>

static struct heap_strings strings_of(char **items, size_t count)
{
	return (struct heap_strings){ (const char *const *)items, count };
}

static struct heap_config borrow_fields(const Config__Heap *from, const pid_t *pids)
{
	const Config__Heap__ContinuousDump *dumps = from->continuous_dump_config;
	return (struct heap_config){
		.sampling_interval_bytes = from->sampling_interval_bytes,
		.process_cmdline = strings_of(from->process_cmdline, from->n_process_cmdline),
		.pids = pids,
		.pid_count = from->n_pid,
		.all = from->all,
		.dump_phase_ms = dumps ? dumps->dump_phase_ms : 0,
		.dump_interval_ms = dumps ? dumps->dump_interval_ms : 0,
		.skip_symbol_prefix =
			strings_of(from->skip_symbol_prefix, from->n_skip_symbol_prefix),
		.shmem_size_bytes = from->shmem_size_bytes,
		.block_client = from->block_client,
		.block_client_timeout_us = from->block_client_timeout_us,
		.no_startup = from->no_startup,
		.no_running = from->no_running,
		.dump_at_max = from->dump_at_max,
		.stream_allocations = from->stream_allocations,
		.min_anonymous_memory_kb = from->min_anonymous_memory_kb,
		.max_heapprofd_memory_kb = from->max_heapprofd_memory_kb,
		.max_heapprofd_cpu_secs = from->max_heapprofd_cpu_secs,
		.disable_fork_teardown = from->disable_fork_teardown,
		.disable_vfork_detection = from->disable_vfork_detection,
		.heaps = strings_of(from->heaps, from->n_heaps),
		.all_heaps = from->all_heaps,
		.exclude_heaps = strings_of(from->exclude_heaps, from->n_exclude_heaps),
		.heap_sampling_intervals = from->heap_sampling_intervals,
		.heap_sampling_interval_count = from->n_heap_sampling_intervals,
		.adaptive_sampling_shmem_threshold = from->adaptive_sampling_shmem_threshold,
		.adaptive_sampling_max_sampling_interval_bytes =
			from->adaptive_sampling_max_sampling_interval_bytes,
	};
}

static void warn_of_idle_fields(const struct config_origin *origin, const Config__Heap *from)
{
	const struct {
		bool applies;
		const char *text;
	} warnings[] = {
		{ from->all && (from->n_pid || from->n_process_cmdline),
		  "all: selects every process, so pid and process_cmdline add nothing" },
		{ from->n_target_installed_by,
		  "target_installed_by: has no effect outside Android" },
		{ from->block_client_timeout_us && !from->block_client,
		  "block_client_timeout_us: has no effect without block_client" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(warnings); i++) {
		if (warnings[i].applies)
			config_origin_warn(origin,
					   error_create("heapprofd_config: %s", warnings[i].text));
	}
}

struct error *config_convert_heap(const struct config_origin *origin, struct config_source *ret)
{
	static const Config__Heap empty = CONFIG__HEAP__INIT;
	const Config__Heap *from = origin->source->heapprofd_config ?: &empty;
	CLEANUP(drop_free) pid_t *pids = xcalloc(from->n_pid + 1, sizeof(*pids));
	for (size_t i = 0; i < from->n_pid; i++) {
		if (!from->pid[i] || from->pid[i] > INT32_MAX)
			return error_create("pid: %" PRIu64 " is not a process id", from->pid[i]);
		pids[i] = (pid_t)from->pid[i];
	}
	struct heap_config config = borrow_fields(from, pids);
	struct error *err = heap_config_check(&config);
	if (err)
		return err;
	warn_of_idle_fields(origin, from);
	ret->heap = heap_config_clone(&config);
	ret->has_targets = from->all || from->n_pid || from->n_process_cmdline;
	return NULL;
}
