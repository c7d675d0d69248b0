// The JSON format: one metric, or an overview that holds several.
#include "base/clock.h"
#include "report/block_sizes.h"
#include "report/format.h"
#include "report/json_writer.h"
#include "report/memory.h"
#include "report/overview.h"
#include "report/tables.h"
#include "report/terminal.h"
#include "report/timeline.h"

#include <inttypes.h>
#include <math.h>

#define OVERVIEW_ROWS 20
#define TIMELINE_POINTS 100

struct json_report {
	struct json_writer writer;
	const struct profile *profile;
	size_t rows;
};

static void write_seconds(struct json_writer *json, const char *key, uint64_t ns)
{
	json_number(json, key, (double)ns / NS_PER_S);
}

static void write_margin(struct json_writer *json, double variance)
{
	json_number(json, "error", round(margin_of(variance)));
}

static void write_frame(struct json_report *report, const struct profile_frame *frame)
{
	const char *library = report->profile->mappings.items[frame->mapping].path;
	json_string(&report->writer, "function",
		    report->profile->functions.items[frame->function].name);
	json_string(&report->writer, "file", *frame->file ? frame->file : NULL);
	json_number(&report->writer, "line", frame->line ? (double)frame->line : NAN);
	json_string(&report->writer, "library", *library ? library : NULL);
	if (!report->profile->functions.items[frame->function].named) {
		CLEANUP(drop_free) char *address = xasprintf("0x%" PRIx64, frame->address);
		json_string(&report->writer, "address", address);
	}
}

static void write_functions(struct json_report *report, const struct selection *selection)
{
	struct json_writer *json = &report->writer;
	CLEANUP(table_deinit) struct table table = table_by_function(selection);
	json_begin_array(json, "functions");
	for (size_t i = 0; i < MIN(table.count, report->rows); i++) {
		json_begin_row(json, NULL);
		json_string(json, "name",
			    report->profile->functions.items[table.items[i].key].name);
		json_integer(json, "self", table.items[i].self);
		json_integer(json, "total", table.items[i].total);
		json_end_object(json);
	}
	json_end_array(json);
}

static void write_sizes(struct json_writer *json, const struct block_sizes *sizes, uint32_t key)
{
	size_t count;
	const struct block_size *size = block_sizes_of(sizes, key, &count);
	json_begin_array(json, "sizes");
	for (; count; count--, size++) {
		json_begin_row(json, NULL);
		json_number(json, "min", (double)size->min_size);
		json_number(json, "max", (double)size->max_size);
		json_integer(json, "blocks", size->blocks);
		json_end_object(json);
	}
	json_end_array(json);
}

static void write_lines(struct json_report *report, const struct selection *selection)
{
	struct json_writer *json = &report->writer;
	bool is_cpu = selection->metric == METRIC_CPU;
	CLEANUP(selection_deinit) struct selection blamed = selection_blamed(selection);
	CLEANUP(table_deinit) struct table table = table_by_line(&blamed);
	CLEANUP(block_sizes_deinit) struct block_sizes sizes = block_sizes_by_line(selection);
	json_begin_array(json, is_cpu ? "lines" : "call_sites");
	for (size_t i = 0; i < MIN(table.count, report->rows); i++) {
		const struct table_row *row = &table.items[i];
		json_begin_row(json, NULL);
		write_frame(report, &report->profile->frames.items[row->key]);
		json_integer(json, "value", row->self);
		write_margin(json, row->variance);
		if (!is_cpu) {
			json_integer(json, "blocks", row->blocks);
			write_sizes(json, &sizes, row->key);
		}
		json_end_object(json);
	}
	json_end_array(json);
}

static void write_process(struct json_writer *json, const struct profile_process *process)
{
	static const char *const ends[] = {
		[PROCESS_RUNNING] = NULL,      [PROCESS_EXITED] = "exit",
		[PROCESS_SIGNALED] = "signal", [PROCESS_OOM_KILLED] = "out-of-memory",
		[PROCESS_REPLACED] = "exec",
	};
	json_integer(json, "pid", process->pid);
	json_string(json, "name", process->name);
	json_string(json, "command", *process->command ? process->command : NULL);
	json_string(json, "end", ends[process->end]);
	if (process->end == PROCESS_SIGNALED)
		json_integer(json, "signal", process->status);
}

// Those with the most come first, and then the selected ones that have nothing.
static void write_processes(struct json_report *report, const struct selection *selection)
{
	struct json_writer *json = &report->writer;
	CLEANUP(table_deinit) struct table table = table_by_process(selection);
	CLEANUP(drop_free) bool *listed = xcalloc(report->profile->processes.count, sizeof(bool));
	VEC_EACH(row, &table)
		listed[row->key] = true;
	for (uint32_t i = 0; i < report->profile->processes.count; i++) {
		if (selection->process_selected[i] && !listed[i])
			VEC_PUSH(&table, (struct table_row){ .key = i });
	}
	json_begin_array(json, "processes");
	VEC_EACH(row, &table) {
		json_begin_row(json, NULL);
		write_process(json, &report->profile->processes.items[row->key]);
		json_integer(json, "total", row->self);
		json_end_object(json);
	}
	json_end_array(json);
}

static void write_threads(struct json_report *report, const struct selection *selection)
{
	struct json_writer *json = &report->writer;
	CLEANUP(table_deinit) struct table table = table_by_thread(selection);
	json_begin_array(json, "threads");
	for (size_t i = 0; i < MIN(table.count, report->rows); i++) {
		const struct profile_thread *thread =
			&report->profile->threads.items[table.items[i].key];
		if (!thread->tid)
			continue;
		json_begin_row(json, NULL);
		json_integer(json, "pid", report->profile->processes.items[thread->process].pid);
		json_integer(json, "tid", thread->tid);
		json_string(json, "name", thread->name);
		json_integer(json, "total", table.items[i].self);
		json_end_object(json);
	}
	json_end_array(json);
}

static void write_kind(struct json_writer *json, const struct selection *selection)
{
	const struct profile_cpu *cpu = &selection->profile->cpu;
	if (selection->metric == METRIC_CPU) {
		json_string(json, "event", *cpu->event ? cpu->event : NULL);
		if (cpu->is_time)
			write_seconds(json, "cpu_seconds", selection->total_events);
		else
			json_integer(json, "events", (int64_t)selection->total_events);
	} else {
		json_string(json, "heap", selection->heap);
		json_integer(json, "blocks", selection->total_blocks);
	}
	if (selection->metric == METRIC_PEAK)
		json_boolean(json, "sum_of_peaks", selection->process_count > 1);
	if (metric_info(selection->metric)->is_level) {
		write_seconds(json, "at_seconds", selection->to_ns);
	} else {
		write_seconds(json, "from_seconds", selection->from_ns);
		write_seconds(json, "to_seconds", selection->to_ns);
	}
}

static void write_selection(struct json_report *report, const struct selection *selection)
{
	struct json_writer *json = &report->writer;
	json_string(json, "metric", metric_info(selection->metric)->name);
	json_string(json, "unit", metric_info(selection->metric)->unit_name);
	json_integer(json, "total", selection->total);
	write_margin(json, selection->variance);
	write_kind(json, selection);
	json_begin_row(json, "quality");
	json_integer(json, "samples", (int64_t)selection->quality.samples);
	json_integer(json, "complete_stacks", (int64_t)selection->quality.complete_stacks);
	json_integer(json, "lost", (int64_t)selection->quality.lost);
	json_boolean(json, "file_complete", report->profile->file_state == PROFILE_FILE_COMPLETE);
	json_end_object(json);
	write_functions(report, selection);
	write_lines(report, selection);
	write_processes(report, selection);
	write_threads(report, selection);
}

void remarks_write_json(struct json_writer *json, const struct remarks *remarks)
{
	json_begin_array(json, "notes");
	VEC_EACH(remark, remarks) {
		json_begin_row(json, NULL);
		json_string(json, "level", remark->level == REMARK_WARNING ? "warning" : "info");
		json_string(json, "text", remark->text);
		json_string(json, "hint", remark->hint);
		json_end_object(json);
	}
	json_end_array(json);
}

static void write_recording(struct json_report *report)
{
	const struct profile *profile = report->profile;
	struct json_writer *json = &report->writer;
	json_string(json, "file", profile->path);
	json_string(json, "command", *profile->command ? profile->command : NULL);
	write_seconds(json, "duration_seconds", profile->duration_ns);
	json_boolean(json, "complete", profile->file_state == PROFILE_FILE_COMPLETE);
	json_begin_array(json, "processes");
	VEC_EACH(process, &profile->processes) {
		json_begin_row(json, NULL);
		write_process(json, process);
		json_end_object(json);
	}
	json_end_array(json);
	json_begin_array(json, "messages");
	VEC_EACH(message, &profile->messages) {
		json_begin_row(json, NULL);
		json_number(json, "pid", message->pid ? (double)message->pid : NAN);
		json_string(json, "text", message->text);
		json_string(json, "hint", message->hint);
		json_end_object(json);
	}
	json_end_array(json);
}

static void write_heap_totals(struct json_writer *json, const struct selection *peak,
			      const struct selection *live)
{
	json_begin_row(json, NULL);
	json_string(json, "name", live->heap);
	json_integer(json, "peak", peak->total);
	json_integer(json, "live", live->total);
	json_end_object(json);
}

static void write_suspects(struct json_report *report, const struct leak_suspects *suspects)
{
	const struct profile *profile = report->profile;
	struct json_writer *json = &report->writer;
	for (size_t i = 0; i < MIN(suspects->count, report->rows); i++) {
		const struct leak_suspect *suspect = &suspects->items[i];
		const struct profile_heap *heap = &profile->heaps.items[suspect->heap];
		json_begin_row(json, NULL);
		write_frame(report, stack_frame(profile, suspect->stack));
		json_integer(json, "pid", profile->processes.items[heap->process].pid);
		json_string(json, "heap", heap->name);
		json_integer(json, "live", suspect->live_bytes);
		json_boolean(json, "freed_at_exit", suspect->freed_at_exit);
		json_number(json, "bytes_per_second", round(suspect->bytes_per_second * 100) / 100);
		json_end_object(json);
	}
}

static void write_history(struct json_report *report, const struct selection *live)
{
	const struct profile *profile = report->profile;
	struct json_writer *json = &report->writer;
	int64_t sizes[TIMELINE_POINTS];
	timeline_of_heap(live, sizes, ARRAY_SIZE(sizes));
	json_begin_row(json, "timeline");
	write_seconds(json, "step_seconds", profile->duration_ns / ARRAY_SIZE(sizes));
	json_begin_array(json, "bytes");
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		json_integer(json, NULL, sizes[i]);
	json_end_array(json);
	json_end_object(json);
	json_begin_array(json, "snapshots");
	VEC_EACH(snapshot, &profile->snapshots) {
		const struct profile_heap *heap = &profile->heaps.items[snapshot->heap];
		if (!selection_has_heap(live, heap))
			continue;
		json_begin_row(json, NULL);
		json_integer(json, "pid", profile->processes.items[heap->process].pid);
		write_seconds(json, "seconds", snapshot->time_ns);
		json_integer(json, "live", snapshot->live_bytes);
		json_string(json, "name", snapshot->name);
		json_end_object(json);
	}
	json_end_array(json);
}

static void write_overview(struct json_report *report, const struct overview *overview)
{
	struct json_writer *json = &report->writer;
	write_recording(report);
	const struct selection *parts[] = { &overview->peak, &overview->live, &overview->allocated,
					    &overview->cpu };
	json_begin_object(json, "metrics");
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		if (!parts[i]->process_count)
			continue;
		json_begin_object(json, metric_info(parts[i]->metric)->name);
		write_selection(report, parts[i]);
		json_end_object(json);
	}
	json_end_object(json);
	json_begin_array(json, "heaps");
	if (overview->live.process_count)
		write_heap_totals(json, &overview->peak, &overview->live);
	VEC_EACH(heap, &overview->other_heaps)
		write_heap_totals(json, &(*heap)->peak, &(*heap)->live);
	json_end_array(json);
	json_begin_array(json, "leak_suspects");
	write_suspects(report, &overview->suspects);
	VEC_EACH(heap, &overview->other_heaps)
		write_suspects(report, &(*heap)->suspects);
	json_end_array(json);
	memory_write_json(json, report->profile, overview->query);
	write_history(report, &overview->live);
}

struct error *report_write_json(const struct report *request, FILE *out)
{
	bool is_overview = !request->query->metric;
	struct json_report report = { { .out = out }, request->profile, request->view.top };
	if (!report.rows)
		report.rows = is_overview ? OVERVIEW_ROWS : SIZE_MAX;
	CLEANUP(overview_deinit) struct overview overview = { 0 };
	CLEANUP(selection_deinit) struct selection selection = { 0 };
	struct error *err = is_overview ? overview_init(&overview, report.profile, request->query)
					: query_run(report.profile, request->query, &selection);
	if (err)
		return err;
	json_begin_object(&report.writer, NULL);
	if (is_overview) {
		write_overview(&report, &overview);
	} else {
		write_selection(&report, &selection);
		remarks_add_file(&overview.remarks, report.profile);
		remarks_add_selection(&overview.remarks, &selection);
	}
	remarks_write_json(&report.writer, &overview.remarks);
	json_end_object(&report.writer);
	// A script may never look at the notes.
	remarks_warn(&overview.remarks);
	return NULL;
}
