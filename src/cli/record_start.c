// Starts the sources of a plan, and decides which failures the recording can live with.
#include "cli/record_plan.h"

#include "base/units.h"
#include "cpu/probe.h"
#include "cpu/timer_feed.h"
#include "heap/service.h"
#include "image/program.h"

struct starter {
	struct record_plan *plan;
	struct recording *recording;
	struct heap_service *service;
	const struct heap_listener *listener;
	pid_t program;
	uint64_t timer_period_ns;
};

static struct error *sample_processes(struct starter *starter, struct cpu_source *source)
{
	const pid_list *pids = &starter->plan->options->pids;
	for (size_t i = 0; i < pids->count; i++) {
		struct error *err = cpu_source_add_process(source, pids->items[i]);
		if (err && (starter->plan->sources_required || pids->count == 1))
			return err;
		if (err)
			recording_warn(starter->recording, TRACE__NOTICE_KIND__CPU_EMPTY,
				       pids->items[i], err);
	}
	return NULL;
}

static struct error *sample_with_timers(struct starter *starter, struct cpu_source *source)
{
	struct error *err = cpu_source_use_timers(source);
	if (err)
		return err;
	starter->timer_period_ns = cpu_source_timer_period_ns(source);
	recording_warn(starter->recording, TRACE__NOTICE_KIND__INFO, 0,
		       error_hint(error_create("perf events are forbidden here, so the CPU is "
					       "sampled with timers, "
					       "which send the program signals"),
				  "'cairn doctor' says how to allow perf events"));
	return NULL;
}

static struct error *start_cpu(struct starter *starter, const struct config_source *wanted)
{
	const struct record_options *options = starter->plan->options;
	struct cpu_source *source;
	struct error *err = recording_add_cpu(starter->recording, wanted->cpu, &source);
	if (err)
		return err;
	if (starter->plan->use_timers)
		err = sample_with_timers(starter, source);
	else if (starter->program &&
		 !(wanted->has_targets && cpu_scope_names_running_process(&wanted->cpu->scope)))
		err = cpu_source_add_child(source, starter->program);
	else if (options->pids.count && !options->names.count)
		err = sample_processes(starter, source);
	else
		err = cpu_source_add_scope(source);
	if (err)
		recording_drop_cpu(starter->recording, source);
	if (!err || starter->plan->sources_required)
		return err;
	// A source that the user has tuned is not one to do without.
	if (options->cpu_option && !cpu_error_is_refusal(err))
		return err;
	if (starter->program && cpu_error_is_refusal(err))
		error_hint(err, "or add --heap --cpu to sample with timers, which send the program "
				"signals");
	recording_warn(starter->recording, TRACE__NOTICE_KIND__CPU_EMPTY, 0,
		       error_wrap(err, "recording the heap only"));
	return NULL;
}

// Running programs whose heap is seen only in part. Those that are refused say why by themselves.
static void warn_of_partial_heaps(struct starter *starter)
{
	VEC_EACH(pid, &starter->plan->options->pids) {
		CLEANUP(program_deinit) struct program program = { 0 };
		program_examine_process(*pid, &program);
		if (program.takes_client && program.reason)
			recording_warn(starter->recording, TRACE__NOTICE_KIND__HEAP_EMPTY, *pid,
				       program_error(&program));
	}
}

static struct error *start_heap(struct starter *starter, const struct config_source *wanted)
{
	struct heap_config config = *wanted->heap;
	config.started_tree = wanted->has_targets ? NULL : starter->listener;
	config.cpu_timer_period_ns = starter->timer_period_ns;
	config.init_awaits_engine = starter->plan->options->exec;
	if (!config.started_tree) {
		struct error *err = heap_service_open_run_directory(starter->service, -1);
		// Attaching needs no run directory. Without it, only `all` finds nothing.
		if (err && config.all && starter->plan->sources_required)
			return err;
		if (err && (config.all || config.names.count))
			recording_warn(starter->recording, TRACE__NOTICE_KIND__WARNING, 0,
				       error_wrap(err, "dormant clients cannot be woken"));
		else
			error_destroy(err);
	}
	warn_of_partial_heaps(starter);
	bool watch = !starter->program && !config.no_startup &&
		     (config.names.count || config.process_cmdline.count);
	return recording_add_heap(starter->recording, &config,
				  watch ? RECORDING_ENTRY_KEEP_WATCH : RECORDING_ENTRY_ATTACH);
}

static void note_start(const struct record_plan *plan, struct recording *recording)
{
	const char *sources[4] = { 0 };
	struct notes_setting settings[4] = { 0 };
	size_t source_count = 0, setting_count = 0;
	if (record_plan_has(plan, CONFIG_HEAP) && (plan->options->heap || !plan->options->cpu)) {
		sources[source_count++] = "heap";
		sources[source_count++] = "memory";
	}
	if (record_plan_has(plan, CONFIG_CPU))
		sources[source_count++] = "cpu";
	if (plan->options->config_path)
		settings[setting_count++] =
			(struct notes_setting){ "config", plan->options->config_path };
	struct short_text duration = format_duration(plan->options->duration_ns);
	if (plan->options->duration_ns)
		settings[setting_count++] = (struct notes_setting){ "duration", duration.text };
	CLEANUP(buf_deinit) struct buf heaps = { 0 };
	VEC_EACH(name, &plan->options->heaps)
		buf_printf(&heaps, "%s%s", heaps.size ? "," : "", *name);
	if (heaps.size)
		settings[setting_count++] = (struct notes_setting){ "heaps", buf_text(&heaps) };
	notes_start(recording_notes(recording), plan->options->command, sources, settings);
}

struct error *record_plan_start(struct record_plan *plan, struct recording *recording,
				struct heap_service *service, pid_t program)
{
	struct starter starter = { plan, recording, service, plan->listener, program, 0 };
	note_start(plan, recording);
	if (plan->listener)
		heap_service_add_listener(service, take_ptr(&plan->listener));
	if (plan->heap_caveat)
		recording_warn(recording, TRACE__NOTICE_KIND__HEAP_EMPTY, 0,
			       take_ptr(&plan->heap_caveat));
	struct error *err = NULL;
	for (size_t i = 0; !err && i < plan->config.source_count; i++) {
		const struct config_source *source = &plan->config.sources[i];
		if (source->cpu)
			err = start_cpu(&starter, source);
		else if (source->heap)
			err = start_heap(&starter, source);
	}
	return err;
}
