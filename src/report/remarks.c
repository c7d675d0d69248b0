#include "report/remarks.h"

#include "base/buf.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/map.h"
#include "report/terminal.h"

#define MAX_MESSAGES 3
// A shortfall of CPU samples is worth a remark past both of these.
#define SHORTFALL_SHARE 0.2
#define SHORTFALL_NS (50 * NS_PER_MS)

void remarks_add(struct remarks *remarks, enum remark_level level, const char *hint,
		 const char *format, ...)
{
	CLEANUP(buf_deinit) struct buf text = { 0 };
	va_list arguments;
	va_start(arguments, format);
	buf_vprintf(&text, format, arguments);
	va_end(arguments);
	VEC_EACH(remark, remarks) {
		if (!strcmp(remark->text, buf_text(&text)))
			return;
	}
	VEC_PUSH(remarks, (struct remark){ .level = level,
					   .text = buf_take(&text),
					   .hint = hint ? xstrdup(hint) : NULL });
}

void remarks_add_file(struct remarks *remarks, const struct profile *profile)
{
	if (profile->file_state == PROFILE_FILE_CUT)
		remarks_add(remarks, REMARK_WARNING, NULL,
			    "%s is cut short or still being written (%s); this covers its first %s",
			    profile->path, profile->file_problem,
			    format_duration(profile->duration_ns).text);
	else if (profile->file_state == PROFILE_FILE_UNFINISHED)
		remarks_add(remarks, REMARK_WARNING, NULL,
			    "%s is still being written, or was cut short when its recorder was "
			    "killed; this covers its first %s",
			    profile->path, format_duration(profile->duration_ns).text);
	if (profile->dropped_packets)
		remarks_add(remarks, REMARK_WARNING,
			    "give the trace config a larger buffer (size_kb)",
			    "the tracing service lost packets in %s places",
			    format_count(profile->dropped_packets).text);
	if (profile->damaged_records)
		remarks_add(remarks, REMARK_WARNING, NULL,
			    "%s records are damaged, or use stacks that the file no longer holds",
			    format_count(profile->damaged_records).text);
}

static bool concerns(const struct selection *selection, const struct map *pids,
		     const struct profile_message *message)
{
	if (!(selection->metric == METRIC_CPU ? message->about_cpu : message->about_heap))
		return false;
	return !message->pid || !selection->stacks.count ||
	       (!selection->query->pids.count && !selection->query->processes.count) ||
	       map_find(pids, (uint32_t)message->pid);
}

// Returns whether one of them was a warning.
static bool add_messages(struct remarks *remarks, const struct selection *selection)
{
	CLEANUP(map_deinit) struct map pids = { 0 };
	for (size_t i = 0; i < selection->profile->processes.count; i++) {
		if (selection->process_selected[i])
			map_insert(&pids, (uint32_t)selection->profile->processes.items[i].pid);
	}
	size_t about_processes = 0;
	bool warned = false;
	VEC_EACH(message, &selection->profile->messages) {
		if (remarks->count > 100 || !concerns(selection, &pids, message))
			continue;
		warned |= message->is_warning;
		if (message->pid && ++about_processes > MAX_MESSAGES)
			continue;
		size_t before = remarks->count;
		remarks_add(remarks, message->is_warning ? REMARK_WARNING : REMARK_INFO,
			    message->hint, "%s", message->text);
		if (remarks->count > before)
			VEC_LAST(remarks).from_recorder = true;
	}
	if (about_processes > MAX_MESSAGES)
		remarks_add(remarks, REMARK_INFO, NULL,
			    "%zu more messages about single processes are in the JSON overview",
			    about_processes - MAX_MESSAGES);
	return warned;
}

static const char *process_list(const struct profile *profile, struct buf *out)
{
	buf_puts(out, "the recording has");
	size_t shown = MIN(profile->processes.count, 6);
	for (size_t i = 0; i < shown; i++)
		buf_printf(out, "%s %s (pid %d)", i ? "," : "", profile->processes.items[i].name,
			   profile->processes.items[i].pid);
	if (shown < profile->processes.count)
		buf_printf(out, " and %zu more", profile->processes.count - shown);
	return buf_text(out);
}

static const char *thread_list(const struct profile *profile, struct buf *out)
{
	size_t count = 0;
	VEC_EACH(thread, &profile->threads) {
		if (thread->tid && ++count <= 6)
			buf_printf(out, "%s %s (%d)", count > 1 ? "," : "the recording has",
				   thread->name, thread->tid);
	}
	if (count > 6)
		buf_printf(out, " and %zu more", count - 6);
	return count ? buf_text(out) : "this recording does not say which thread allocated";
}

static bool explain_no_data(struct remarks *remarks, const struct selection *selection, bool warned)
{
	const struct profile *profile = selection->profile;
	bool is_cpu = selection->metric == METRIC_CPU;
	if (is_cpu ? profile->cpu_samples.count : profile->heaps.count)
		return false;
	if (is_cpu && profile->cpu.readings)
		return true;
	if (warned)
		remarks_add(remarks, REMARK_WARNING, NULL, "%s has no %s", profile->path,
			    is_cpu ? "CPU samples" : "heap profile");
	else if (is_cpu && profile->cpu.recorded)
		remarks_add(remarks, REMARK_WARNING,
			    "run it for longer, or sample more often with -F",
			    "there are no CPU samples: the program was idle, or too short-lived");
	else if (!is_cpu && profile->wanted_heaps)
		remarks_add(remarks, REMARK_WARNING,
			    "the heaps are libc.malloc, mmap and those that a program names "
			    "through cairn.h; without --heaps, all are recorded",
			    "there is no heap profile: nothing was recorded for --heaps %s",
			    profile->wanted_heaps);
	else if (is_cpu ? profile->wanted_cpu : profile->wanted_heap)
		remarks_add(remarks, REMARK_WARNING,
			    "cairn doctor shows what works on this machine",
			    "there is no %s: no process was profiled before the recording ended",
			    is_cpu ? "CPU profile" : "heap profile");
	else
		remarks_add(
			remarks, REMARK_WARNING,
			is_cpu ? "record with --cpu, or with the data source linux.perf"
			       : "record with --heap, or with the data source android.heapprofd",
			"%s was recorded without %s", profile->path,
			is_cpu ? "CPU samples" : "a heap profile");
	return true;
}

static bool explain_filters(struct remarks *remarks, const struct selection *selection)
{
	const struct query *query = selection->query;
	CLEANUP(buf_deinit) struct buf hint = { 0 };
	const char *kind = selection->metric == METRIC_CPU ? "CPU samples" : "allocations";
	if (!selection->process_count && query->threads.count)
		remarks_add(remarks, REMARK_WARNING, thread_list(selection->profile, &hint),
			    "no thread with %s matches the filters", kind);
	else if (!selection->process_count && (query->pids.count || query->processes.count))
		remarks_add(remarks, REMARK_WARNING, process_list(selection->profile, &hint),
			    "no process with %s matches the filters", kind);
	else if (!selection->matched && (query->focus.count || query->ignore.count))
		remarks_add(remarks, REMARK_WARNING, NULL, "no stack with %s %s", kind,
			    !query->ignore.count ? "matches --focus"
			    : query->focus.count ? "matches --focus without matching --ignore"
						 : "is left by --ignore");
	else
		return false;
	return true;
}

// A span or moment was asked for that no heap snapshot describes.
static bool lacks_snapshot(const struct selection *selection)
{
	return selection->metric != METRIC_CPU && !selection->stacks.count &&
	       (selection->query->from.given || !selection->is_at_end) && !selection->has_snapshot;
}

static void explain_empty(struct remarks *remarks, const struct selection *selection, bool warned)
{
	if (explain_no_data(remarks, selection, warned) || explain_filters(remarks, selection))
		return;
	bool is_sampled = false;
	VEC_EACH(heap, &selection->profile->heaps)
		is_sampled |= selection_has_heap(selection, heap) && heap->interval != 1;
	bool has_span = selection->query->from.given || !selection->is_at_end;
	enum metric metric = selection->metric;
	if (metric != METRIC_CPU && !selection->matched && !strcmp(selection->heap, "mmap"))
		remarks_add(remarks, REMARK_WARNING, NULL,
			    "the program made no anonymous mapping, or that heap was not recorded");
	else if (metric != METRIC_CPU && !selection->matched && warned)
		remarks_add(remarks, REMARK_WARNING, NULL, "no block of %s was recorded",
			    selection->heap);
	else if (metric != METRIC_CPU && !selection->matched)
		remarks_add(
			remarks, REMARK_WARNING,
			is_sampled ? "record with --exact to see every allocation" : NULL,
			is_sampled ? "the program allocated too little from %s for a sample, or "
				     "nothing"
				   : "the program made no allocation from %s while it was recorded",
			selection->heap);
	else if (lacks_snapshot(selection))
		remarks_add(remarks, REMARK_WARNING, "record with a shorter --dump-every",
			    "no heap snapshot was taken %s; the recording lasts %s",
			    selection->query->from.given ? "in that span" : "by then",
			    format_duration(selection->profile->duration_ns).text);
	else if (metric == METRIC_LIVE || metric == METRIC_LIVE_COUNT)
		remarks_add(remarks, REMARK_INFO, "see -m peak or -m allocated",
			    "nothing is live: every block that was recorded had been freed");
	else
		remarks_add(remarks, REMARK_INFO, NULL, "no stack has any %s%s",
			    metric == METRIC_CPU ? "samples" : metric_info(metric)->name,
			    has_span ? " in that span" : "");
}

// Why a heap's profile ended early or never began, or NULL.
static const char *heap_failure(const struct profile_heap *heap)
{
	if (heap->rejected)
		return "was refused, because another recording was already profiling it";
	if (heap->overran)
		return "ended early, because it allocated faster than the profiler could read";
	if (heap->corrupted)
		return "ended early, because its buffer was damaged";
	if (heap->hit_guardrail)
		return "ended early, at the profiler's memory or CPU limit";
	return heap->client_error ? "ended early, on an error inside the program" : NULL;
}

static void add_heap_remarks(struct remarks *remarks, const struct selection *selection)
{
	const struct profile *profile = selection->profile;
	size_t failures = 0;
	uint64_t widest = 0;
	bool attached = false, thinned = false, basic = false, peak_only = false;
	VEC_EACH(heap, &profile->heaps) {
		if (!selection_has_heap(selection, heap))
			continue;
		const struct profile_process *process = &profile->processes.items[heap->process];
		if (heap_failure(heap) && ++failures <= MAX_MESSAGES)
			remarks_add(remarks, REMARK_WARNING,
				    heap->overran ? "record with a wider interval, such as -i 64K"
						  : NULL,
				    "the heap profile of %s (pid %d) %s", process->name,
				    process->pid, heap_failure(heap));
		widest = MAX(widest, heap->interval > heap->first_interval ? heap->interval : 0);
		attached |= !heap->from_startup && !heap->rejected;
		thinned |= heap->thinned;
		basic |= heap->basic && !heap->rejected;
		peak_only |= heap->peak_only;
	}
	if (failures > MAX_MESSAGES)
		remarks_add(remarks, REMARK_WARNING, NULL, "%zu more heap profiles are incomplete",
			    failures - MAX_MESSAGES);
	if (selection->quality.lost)
		remarks_add(
			remarks, REMARK_WARNING, NULL,
			"%s heap records were lost, so these figures may be too high or too low",
			format_count(selection->quality.lost).text);
	if (widest)
		remarks_add(remarks, REMARK_INFO, NULL,
			    "the sampling interval was widened to %s to keep up with the program",
			    format_size(widest).text);
	if (thinned)
		remarks_add(remarks, REMARK_INFO, NULL,
			    "heap snapshots were thinned out as the file neared --max-size");
	if (attached)
		remarks_add(
			remarks, REMARK_INFO, NULL,
			"attached to a running process: blocks allocated before that are not seen");
	if (selection->metric == METRIC_PEAK && selection->process_count > 1)
		remarks_add(
			remarks, REMARK_DEFINITION, NULL,
			"the peak is a sum of peaks: those of %zu processes, each at its own time",
			selection->process_count);
	if (!strcmp(selection->heap, "mmap"))
		remarks_add(remarks, REMARK_INFO, NULL,
			    "mmap figures are reserved address space, which need not be resident");
	if (peak_only)
		remarks_add(remarks, REMARK_INFO, NULL,
			    "recorded with dump_at_max: every figure describes the peak");
	else if (basic)
		remarks_add(
			remarks, REMARK_INFO, NULL,
			"recorded by heapprofd: the peak is that of the largest dump, only sampled "
			"blocks are counted, and temporary ones are not known");
}

static void add_cpu_losses(struct remarks *remarks, const struct profile_cpu *cpu)
{
	static const char *const reasons[CPU_SKIP_COUNT] = {
		[CPU_SKIP_UNKNOWN] = "for an unknown reason",
		[CPU_SKIP_UNREADABLE_PROCESS] = "because their process could not be read",
		[CPU_SKIP_UNWINDING] = "because their process could not be opened for unwinding",
		[CPU_SKIP_QUEUE_FULL] = "because unwinding could not keep up",
		[CPU_SKIP_OTHER] = "for a reason that this cairn does not know",
	};
	static const char lower_rate[] = "record with a lower -F";
	if (cpu->lost)
		remarks_add(remarks, REMARK_WARNING, lower_rate,
			    "%s CPU records were lost before they could be read",
			    format_count(cpu->lost).text);
	for (enum cpu_skip reason = 0; reason < CPU_SKIP_COUNT; reason++) {
		if (cpu->skipped[reason] && reasons[reason])
			remarks_add(remarks, REMARK_WARNING,
				    reason == CPU_SKIP_QUEUE_FULL ? lower_rate : NULL,
				    "%s CPU samples were skipped %s",
				    format_count(cpu->skipped[reason]).text, reasons[reason]);
	}
	if (cpu->hit_guardrail)
		remarks_add(remarks, REMARK_WARNING, NULL,
			    "CPU sampling ended early, at the profiler's memory limit");
}

// Returns whether there is one.
static bool add_cpu_shortfall(struct remarks *remarks, const struct profile *profile)
{
	const struct profile_cpu *cpu = &profile->cpu;
	uint64_t sampled_ns = 0;
	VEC_EACH(sample, &profile->cpu_samples)
		sampled_ns += sample->events;
	if (!cpu->is_time || cpu->used_ns < sampled_ns + SHORTFALL_NS ||
	    (double)(cpu->used_ns - sampled_ns) < SHORTFALL_SHARE * (double)cpu->used_ns)
		return false;
	remarks_add(remarks, REMARK_WARNING, NULL,
		    "the samples account for only %s of the %s of CPU time used: %svery short "
		    "processes and threads go unsampled",
		    format_duration(sampled_ns).text, format_duration(cpu->used_ns).text,
		    cpu->kernel_excluded ? "kernel time is not shown, and " : "");
	return true;
}

static void add_cpu_remarks(struct remarks *remarks, const struct profile *profile)
{
	const struct profile_cpu *cpu = &profile->cpu;
	add_cpu_losses(remarks, cpu);
	if (cpu->readings)
		remarks_add(remarks, profile->cpu_samples.count ? REMARK_INFO : REMARK_WARNING,
			    "Perfetto shows them as counter tracks; a CPU profile takes a "
			    "frequency or a period, and callstack_sampling",
			    "%s readings of polled counters belong to no process or stack, and are "
			    "not shown",
			    format_count(cpu->readings).text);
	if (cpu->readings && !profile->cpu_samples.count)
		return;
	if (!add_cpu_shortfall(remarks, profile) && cpu->kernel_excluded)
		remarks_add(remarks, REMARK_INFO, NULL,
			    "kernel time is not shown: that takes root, or perf_event_paranoid 1");
	if (cpu->without_stack)
		remarks_add(remarks, REMARK_WARNING,
			    "add callstack_sampling to the perf_event_config",
			    "%s CPU samples hold counts but no stack",
			    format_count(cpu->without_stack).text);
	if (cpu->thinned)
		remarks_add(
			remarks, REMARK_INFO, NULL,
			"CPU samples were thinned out as the file neared --max-size; those left "
			"weigh more");
	if (cpu->of_other_events)
		remarks_add(remarks, REMARK_INFO, NULL,
			    "%s samples of events other than %s are left out",
			    format_count(cpu->of_other_events).text, cpu->event);
}

void remarks_add_selection(struct remarks *remarks, const struct selection *selection)
{
	bool warned = add_messages(remarks, selection);
	if (selection->metric == METRIC_CPU)
		add_cpu_remarks(remarks, selection->profile);
	else
		add_heap_remarks(remarks, selection);
	if (!selection->stacks.count)
		explain_empty(remarks, selection, warned);
	const struct selection_quality *quality = &selection->quality;
	uint64_t incomplete = quality->samples - quality->complete_stacks;
	if (incomplete >
	    (selection->metric == METRIC_CPU ? selection->profile->cpu.without_stack : 0))
		remarks_add(remarks,
			    incomplete > quality->samples / 20 ? REMARK_WARNING : REMARK_INFO, NULL,
			    "%s of %s %s stacks %s incomplete, and marked [cut: ...]",
			    format_count(incomplete).text, format_count(quality->samples).text,
			    selection->metric == METRIC_CPU ? "CPU" : "heap",
			    incomplete == 1 ? "is" : "are");
	remarks_add_symbols(remarks, selection);
}

void remarks_warn(const struct remarks *remarks)
{
	VEC_EACH(remark, remarks) {
		if (remark->level == REMARK_WARNING)
			log_with_hints("warning: ", remark->text, remark->hint);
	}
}

void remarks_deinit(struct remarks *remarks)
{
	VEC_EACH(remark, remarks) {
		free(remark->text);
		free(remark->hint);
	}
	VEC_FREE(remarks);
}

struct error *selection_check_gate(const struct selection *selection)
{
	const struct profile *profile = selection->profile;
	if (profile->file_state != PROFILE_FILE_COMPLETE)
		return error_create(
			"cannot check the limit: %s is cut short or still being written",
			profile->path);
	bool lost = selection->quality.lost || profile->dropped_packets ||
		    profile->damaged_records ||
		    (selection->metric == METRIC_CPU && profile->cpu.hit_guardrail);
	VEC_EACH(heap, &profile->heaps)
		lost |= selection_has_heap(selection, heap) && heap_failure(heap);
	if (lost)
		return error_create("cannot check the limit: records were lost from %s",
				    profile->path);
	if (!selection->matched || lacks_snapshot(selection))
		return error_create("cannot check the limit: nothing in %s matched", profile->path);
	return NULL;
}
