// A recording as one interactive page. It holds every metric and heap of the stacks that pass the
// query's filters; the query's metric, heap and span are only the view that it opens with.
#include "base/buf.h"
#include "base/clock.h"
#include "base/intern.h"
#include "base/text.h"
#include "base/units.h"
#include "report/format.h"
#include "report/html_history.h"
#include "report/html_levels.h"
#include "report/remarks.h"

static void write_filters(struct json_writer *json, const char *option,
			  const struct text_list *values)
{
	VEC_EACH(value, values) {
		CLEANUP(buf_deinit) struct buf text = { 0 };
		buf_printf(&text, "--%s ", option);
		text_append_shell_word(&text, *value);
		json_string(json, NULL, buf_text(&text));
	}
}

static void write_heading(struct json_writer *json, const struct profile *profile,
			  const struct query *query)
{
	json_string(json, "title", *profile->command ? profile->command : profile->path);
	json_begin_array(json, "facts");
	if (*profile->command)
		json_string(json, NULL, profile->path);
	json_string(json, NULL, format_duration(profile->duration_ns).text);
	time_t start = (time_t)(profile->start_realtime_ns / NS_PER_S);
	struct tm calendar;
	char date[64];
	if (start && gmtime_r(&start, &calendar) &&
	    strftime(date, sizeof(date), "%Y-%m-%d %H:%M UTC", &calendar))
		json_string(json, NULL, date);
	write_filters(json, "pid", &query->pids);
	write_filters(json, "process", &query->processes);
	write_filters(json, "thread", &query->threads);
	write_filters(json, "focus", &query->focus);
	write_filters(json, "ignore", &query->ignore);
	json_end_array(json);
}

static bool has_end(const struct query *query)
{
	return query->at.given || query->to.given;
}

static void write_view(struct json_writer *json, const struct selection *selection)
{
	const struct query *query = selection->query;
	// What is live at the end is often next to nothing, so the overview opens on the peak.
	bool opens_on_peak = !query->metric && selection->metric == METRIC_LIVE &&
			     !query->from.given && !has_end(query);
	json_begin_object(json, "view");
	json_string(json, "metric",
		    metric_info(opens_on_peak ? METRIC_PEAK : selection->metric)->name);
	json_string(json, "heap", selection->heap ?: query->heap ?: PROFILE_DEFAULT_HEAP);
	if (query->from.given)
		json_integer(json, "from", (int64_t)MIN(selection->from_ns, selection->to_ns));
	if (has_end(query))
		json_integer(json, "to", (int64_t)selection->to_ns);
	json_end_object(json);
}

static void write_tasks(struct json_writer *json, const struct profile *profile,
			const struct query_filter *filter)
{
	json_begin_array(json, "processes");
	for (size_t i = 0; i < profile->processes.count; i++) {
		const struct profile_process *process = &profile->processes.items[i];
		json_begin_object(json, NULL);
		json_integer(json, "pid", process->pid);
		json_string(json, "name", filter->process[i] ? process->name : "");
		json_boolean(json, "ended", process->end != PROCESS_RUNNING);
		json_integer(json, "previous",
			     process->previous == PROFILE_NONE ? -1 : (int64_t)process->previous);
		json_end_object(json);
	}
	json_end_array(json);
	json_begin_array(json, "threads");
	for (size_t i = 0; i < profile->threads.count; i++) {
		const struct profile_thread *thread = &profile->threads.items[i];
		json_begin_object(json, NULL);
		json_integer(json, "process", thread->process);
		json_integer(json, "tid", thread->tid);
		json_string(json, "name", filter->thread[i] ? thread->name : "");
		json_end_object(json);
	}
	json_end_array(json);
}

// Adds "notes" on one heap, or on the CPU samples if the heap is NULL, over the whole run.
static void write_remarks(struct json_writer *json, const struct report *report, const char *heap)
{
	struct query query = *report->query;
	query.heap = heap;
	query.at = query.from = query.to = (struct moment){ 0 };
	CLEANUP(remarks_deinit) struct remarks remarks = { 0 };
	CLEANUP(selection_deinit) struct selection selection = { 0 };
	remarks_add_file(&remarks, report->profile);
	struct error *err = query_run_metric(report->profile, &query,
					     heap ? METRIC_ALLOCATED : METRIC_CPU, &selection);
	if (!err)
		remarks_add_selection(&remarks, &selection);
	error_destroy(err); // The same filters have run before.
	remarks_write_json(json, &remarks);
}

static void write_heap_names(struct json_writer *json, const struct report *report,
			     const struct query_filter *filter)
{
	const struct profile *profile = report->profile;
	CLEANUP(interner_deinit) struct interner names = { 0 };
	VEC_EACH(heap, &profile->heaps) {
		if (filter->process[heap->process])
			intern_text(&names, heap->name);
	}
	// An empty profile says why it is empty.
	if (!names.entries.count && (profile->wanted_heap || !profile->cpu.recorded))
		intern_text(&names, PROFILE_DEFAULT_HEAP);
	json_begin_array(json, "heapNames");
	VEC_EACH(name, &names.entries) {
		json_begin_object(json, NULL);
		json_string(json, "name", name->bytes);
		write_remarks(json, report, name->bytes);
		json_end_object(json);
	}
	json_end_array(json);
}

static void write_cpu(struct json_writer *json, const struct report *report,
		      const struct html_history *history, const uint32_t *stack_numbers)
{
	const struct profile_cpu *cpu = &report->profile->cpu;
	if (!cpu->recorded && !report->profile->wanted_cpu && report->query->metric != METRIC_CPU)
		return;
	json_begin_object(json, "cpu");
	json_string(json, "event", cpu->recorded ? cpu->event : "cpu-clock");
	json_boolean(json, "isTime", cpu->is_time || !cpu->recorded);
	write_remarks(json, report, NULL);
	html_history_write_cpu(history, json, stack_numbers);
	json_end_object(json);
}

struct error *report_write_html(const struct report *report, FILE *out)
{
	const struct profile *profile = report->profile;
	CLEANUP(selection_deinit) struct selection opening = { 0 };
	CLEANUP(query_filter_deinit) struct query_filter filter = { 0 };
	struct error *err = query_run(profile, report->query, &opening);
	if (!err)
		err = query_filter_init(&filter, profile, report->query);
	if (err)
		return err;
	CLEANUP(html_history_deinit) struct html_history history;
	html_history_init(&history, profile, &filter, opening.from_ns, opening.to_ns);

	struct json_writer json = html_page_begin(out);
	write_heading(&json, profile, report->query);
	write_view(&json, &opening);
	CLEANUP(drop_free) bool *used = html_history_used_stacks(&history);
	CLEANUP(drop_free) uint32_t *stack_numbers = html_write_stacks(&json, profile, used);
	json_begin_object(&json, "recording");
	write_tasks(&json, profile, &filter);
	write_heap_names(&json, report, &filter);
	html_write_levels(&json, profile, report->query, &filter);
	html_history_write_heaps(&history, &json, stack_numbers);
	write_cpu(&json, report, &history, stack_numbers);
	json_end_object(&json);
	html_page_end(&json);
	return NULL;
}
