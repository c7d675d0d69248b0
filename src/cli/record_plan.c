#include "cli/record_plan.h"

#include "base/clock.h"
#include "cpu/probe.h"
#include "heap/listener.h"
#include "image/program.h"
#include "recording/client_library.h"

#include <errno.h>
#include <unistd.h>

static struct config_source *add_source(struct config_trace *config, enum config_kind kind)
{
	config->sources =
		xreallocarray(config->sources, config->source_count + 1, sizeof(*config->sources));
	config->sources[config->source_count] = (struct config_source){ .kind = kind };
	return &config->sources[config->source_count++];
}

static struct error *check_running(pid_t pid)
{
	CLEANUP(buf_deinit) struct buf status = { 0 };
	int errnum = proc_read(pid, "status", &status);
	if (errnum == ENOENT || errnum == ESRCH)
		return error_hint(error_create("cannot profile process %d: no such process", pid),
				  "look its id up with pgrep, or give its name with -n NAME");
	if (errnum)
		return error_from_errno(errnum, "cannot profile process %d", pid);
	pid_t process = (pid_t)proc_field_number(status.data, "Tgid", pid);
	if (process != pid)
		return error_hint(error_create("%d is a thread of process %d", pid, process),
				  "record with -p %d, then report with --thread %d", process, pid);
	return pid == getpid() ? error_create("process %d is this cairn itself", pid) : NULL;
}

// The named pids and, unless they are unwanted, the descendants of all that is named and runs now.
static void list_heap_targets(const struct record_options *options, pid_list *targets)
{
	VEC_EACH(pid, &options->pids)
		VEC_PUSH(targets, *pid);
	if (options->no_children || (!options->pids.count && !options->names.count))
		return;
	CLEANUP(drop_vec) pid_list all = { 0 };
	if (options->names.count)
		proc_list_processes(&all);
	VEC_EACH(pid, &all)
		VEC_EACH(name, &options->names)
			if (*pid != getpid() && proc_has_name(*pid, *name) &&
			    !pid_list_contains(targets, *pid))
				VEC_PUSH(targets, *pid);
	proc_add_descendants(targets);
	for (size_t i = targets->count; i--;) {
		struct proc_stat stat;
		bool gone = proc_read_stat(targets->items[i], &stat) || stat.state == 'Z';
		if (i >= options->pids.count && (gone || targets->items[i] == getpid()))
			VEC_SWAP_REMOVE(targets, i);
	}
}

static struct heap_config *heap_config_from(const struct record_options *options)
{
	uint64_t interval = options->interval ? options->interval : HEAP_DEFAULT_INTERVAL;
	uint32_t dump_ms = (uint32_t)MIN(options->dump_every_ns / NS_PER_MS, UINT32_MAX);
	CLEANUP(drop_vec) VEC(const char *) heaps = { 0 };
	CLEANUP(drop_vec) VEC(uint64_t) intervals = { 0 };
	bool all_heaps = !options->heaps.count, any_own_interval = false;
	for (size_t i = 0; i < options->heaps.count; i++) {
		uint64_t own_interval = options->heap_intervals.items[i];
		any_own_interval |= own_interval != 0;
		if (!strcmp(options->heaps.items[i], "all")) {
			all_heaps = true;
			interval = own_interval ? own_interval : interval;
			continue;
		}
		VEC_PUSH(&heaps, options->heaps.items[i]);
		VEC_PUSH(&intervals, own_interval);
	}
	VEC_EACH(own_interval, &intervals)
		*own_interval = *own_interval ? *own_interval : interval;
	CLEANUP(drop_vec) pid_list targets = { 0 };
	list_heap_targets(options, &targets);
	CLEANUP(drop_free) char *label = xasprintf("cairn record (pid %d)", getpid());
	return heap_config_clone(&(struct heap_config){
		.sampling_interval_bytes = interval,
		.pids = targets.items,
		.pid_count = targets.count,
		.names = { options->names.items, options->names.count },
		.all = options->all,
		.dump_phase_ms = dump_ms,
		.dump_interval_ms = dump_ms,
		.shmem_size_bytes = options->ring_size
					    ? UINT64_C(1)
						      << (63 - __builtin_clzll(options->ring_size))
					    : 0,
		.heaps = { heaps.items, heaps.count },
		.all_heaps = all_heaps,
		.exclude_heaps = { (const char *const *)options->excluded_heaps.items,
				   options->excluded_heaps.count },
		.heap_sampling_intervals = intervals.items,
		.heap_sampling_interval_count = intervals.count,
		.follow_children = !options->no_children,
		.pressure = HEAP_PRESSURE_AUTOMATIC,
		.widen_interval = !options->interval && !any_own_interval,
		.automatic_dumps = true,
		.label = label,
	});
}

static struct cpu_config *cpu_config_from(const struct record_options *options)
{
	struct cpu_config *config = NEW(struct cpu_config);
	cpu_config_copy(config, &options->cpu_config);
	if (config->timebase.kind == CPU_EVENT_TRACEPOINT && !options->rate_given)
		config->period = 1;
	config->follow_children = !options->no_children;
	config->scope.descendants = options->names.count && !options->no_children;
	VEC_EACH(name, &options->names)
		cpu_strings_add(&config->scope.target_names, *name);
	// With names there is a scope, and it must admit the pids as well.
	for (size_t i = 0; options->names.count && i < options->pids.count; i++)
		cpu_pids_add(&config->scope.target_pids, options->pids.items[i]);
	return config;
}

static struct error *plan_from_options(struct record_plan *plan)
{
	const struct record_options *options = plan->options;
	VEC_EACH(pid, &options->pids) {
		struct error *err = check_running(*pid);
		if (err)
			return err;
	}
	plan->sources_required = options->heap || options->cpu;
	// The CPU source goes first: the heap source has to know if it is to carry timer samples.
	if (options->cpu || !options->heap)
		add_source(&plan->config, CONFIG_CPU)->cpu = cpu_config_from(options);
	if (options->heap || !options->cpu)
		add_source(&plan->config, CONFIG_HEAP)->heap = heap_config_from(options);
	return NULL;
}

static struct error *plan_from_config(struct record_plan *plan)
{
	const struct record_options *options = plan->options;
	struct error *err = config_trace_load(options->config_path, error_warn, &plan->config);
	if (err)
		return err;
	plan->sources_required = true;
	for (size_t i = 0; i < plan->config.source_count; i++) {
		struct config_source *source = &plan->config.sources[i];
		if (source->heap && !source->has_targets && !options->command)
			return error_hint(error_create("%s names no process whose heap to record",
						       options->config_path),
					  "add pid, process_cmdline or all to its "
					  "heapprofd_config, or give a command to start");
		// With a command, `all` means all of the command's processes.
		if (source->heap && options->command &&
		    (source->heap->all || !source->has_targets)) {
			source->heap->all = source->has_targets = false;
			source->heap->follow_children = true;
		}
		if (source->cpu && options->command)
			source->cpu->follow_children = true;
	}
	return NULL;
}

// Timers stand in only when --cpu was typed, because they send the program signals.
static struct error *consider_timers(struct record_plan *plan, const struct program *program)
{
	const struct record_options *options = plan->options;
	if (!options->cpu)
		return NULL;
	struct error *err = cpu_probe_own(&options->cpu_config.timebase);
	if (!err || !cpu_error_is_refusal(err) ||
	    !cpu_event_is_clock(&options->cpu_config.timebase))
		return err;
	if (!program->takes_client)
		return error_hint(err, "timers cannot stand in, because %s", program->reason);
	error_destroy(err);
	plan->use_timers = true;
	if (!options->heap) {
		static const struct heap_config carrier = { .sampling_interval_bytes =
								    HEAP_DEFAULT_INTERVAL,
							    .no_heaps = true,
							    .follow_children = true,
							    .pressure = HEAP_PRESSURE_AUTOMATIC };
		add_source(&plan->config, CONFIG_HEAP)->heap = heap_config_clone(&carrier);
	}
	return NULL;
}

static struct error *prepare_client(struct record_plan *plan)
{
	const struct record_options *options = plan->options;
	CLEANUP(program_deinit) struct program program = { 0 };
	bool wants_heap = record_plan_has(plan, CONFIG_HEAP);
	program_examine_file(options->command[0], &program);
	struct error *err = consider_timers(plan, &program);
	if (err || (!wants_heap && !plan->use_timers))
		return err;
	if (options->heap && !program.takes_client)
		return error_hint(program_error(&program),
				  "without --heap, cairn records its CPU time");
	if (wants_heap)
		plan->heap_caveat = program_error(&program);
	// The last two take no notice of LD_PRELOAD, and may start programs that do.
	if (program.takes_client || program.kind == PROGRAM_STATIC || program.kind == PROGRAM_GO)
		err = client_library_for_preload(&plan->library);
	return err ? err : heap_listener_create(&plan->listener);
}

struct error *record_plan_init(struct record_plan *plan, const struct record_options *options)
{
	*plan = (struct record_plan){ .options = options };
	struct error *err = options->config_path ? plan_from_config(plan) : plan_from_options(plan);
	return err || !options->command ? err : prepare_client(plan);
}

void record_plan_deinit(struct record_plan *plan)
{
	config_trace_deinit(&plan->config);
	heap_listener_destroy(plan->listener);
	error_destroy(plan->heap_caveat);
	free(plan->library);
}

bool record_plan_has(const struct record_plan *plan, enum config_kind kind)
{
	for (size_t i = 0; i < plan->config.source_count; i++)
		if (plan->config.sources[i].kind == kind)
			return true;
	return false;
}

struct heap_strings record_plan_skipped_prefixes(const struct record_plan *plan)
{
	for (size_t i = 0; i < plan->config.source_count; i++) {
		const struct heap_config *heap = plan->config.sources[i].heap;
		if (heap && heap->skip_symbol_prefix.count)
			return heap->skip_symbol_prefix;
	}
	return (struct heap_strings){ 0 };
}
