// The text format: chooses the view, and shows one metric as tables.
#include "report/text.h"

#include "base/text.h"
#include "report/names.h"
#include "report/tables.h"

#define DEFAULT_ROWS 20
#define DEFAULT_LINE_ROWS 10
#define DEFAULT_TASK_ROWS 8
#define TASK_NAME_COLUMNS 24

void text_print_total(struct terminal *terminal, const struct selection *selection)
{
	enum metric_unit unit = metric_info(selection->metric)->unit;
	terminal_print(terminal, STYLE_BOLD, "%s", figure_of(unit, selection->total).text);
	struct short_text error = figure_of_error(selection->total, selection->variance);
	if (*error.text && unit != UNIT_SAMPLES)
		terminal_print(terminal, STYLE_DIM, " %s", error.text);
}

static void print_span(struct terminal *terminal, const struct selection *selection)
{
	if (selection->query->from.given || !selection->is_at_end)
		terminal_print(terminal, STYLE_PLAIN, " from %s to %s",
			       format_duration(selection->from_ns).text,
			       format_duration(selection->to_ns).text);
}

static void print_cpu_heading(struct terminal *terminal, const struct selection *selection)
{
	const struct profile_cpu *cpu = &selection->profile->cpu;
	terminal_print(terminal, STYLE_BOLD, "CPU");
	print_span(terminal, selection);
	terminal_print(terminal, STYLE_PLAIN, ": ");
	if (selection->total_events) {
		terminal_print(terminal, STYLE_BOLD, "%s",
			       cpu->is_time ? format_duration(selection->total_events).text
					    : format_count(selection->total_events).text);
		terminal_print(terminal, STYLE_PLAIN, "%s in ", cpu->is_time ? "" : " events");
	}
	terminal_print(terminal, STYLE_PLAIN, "%s samples",
		       figure_of(UNIT_SAMPLES, selection->total).text);
	if (*cpu->event)
		terminal_print(terminal, STYLE_PLAIN, " of %s", cpu->event);
	if (cpu->frequency_hz)
		terminal_print(terminal, STYLE_PLAIN, " at %s Hz",
			       format_count(cpu->frequency_hz).text);
}

static void print_heap_heading(struct terminal *terminal, const struct selection *selection)
{
	enum metric metric = selection->metric;
	terminal_print(terminal, STYLE_BOLD, "%s", metric_info(metric)->title);
	if (strcmp(selection->heap, PROFILE_DEFAULT_HEAP) != 0)
		terminal_print(terminal, STYLE_BOLD, " of %s%s", selection->heap,
			       strcmp(selection->heap, "mmap") ? "" : " (reserved address space)");
	if (metric == METRIC_LIVE || metric == METRIC_LIVE_COUNT)
		terminal_print(terminal, STYLE_PLAIN, " %s", selection_moment(selection).text);
	else if (metric == METRIC_PEAK && selection->process_count > 1)
		terminal_print(terminal, STYLE_PLAIN, " (sum of peaks)");
	else if (metric == METRIC_PEAK)
		terminal_print(terminal, STYLE_PLAIN, " at %s",
			       format_duration(selection->to_ns).text);
	else
		print_span(terminal, selection);
	terminal_print(terminal, STYLE_PLAIN, ": ");
	text_print_total(terminal, selection);
	if (metric_info(metric)->unit == UNIT_BYTES)
		terminal_print(terminal, STYLE_PLAIN, " in %s block%s",
			       figure_of(UNIT_BLOCKS, selection->total_blocks).text,
			       selection->total_blocks == 1 ? "" : "s");
}

void text_print_heading(struct text_report *text, const struct selection *selection)
{
	if (selection->metric == METRIC_CPU)
		print_cpu_heading(&text->terminal, selection);
	else
		print_heap_heading(&text->terminal, selection);
	if (selection->quality.lost)
		terminal_print(&text->terminal, STYLE_WARN, " (%s lost)",
			       format_count(selection->quality.lost).text);
	terminal_newline(&text->terminal);
}

static char *task_label(const struct profile *profile, uint32_t key, bool by_process)
{
	const char *name =
		by_process ? profile->processes.items[key].name : profile->threads.items[key].name;
	int32_t id =
		by_process ? profile->processes.items[key].pid : profile->threads.items[key].tid;
	CLEANUP(drop_free) char *fitted = text_fit(*name ? name : "thread", TASK_NAME_COLUMNS);
	return xasprintf("%s (%d)", fitted, id);
}

// Empty unless it says more than the total, or for threads than the processes, would.
static struct table table_of_tasks(const struct selection *selection, bool by_process)
{
	struct table processes = table_by_process(selection);
	if (by_process) {
		processes.count = processes.count > 1 ? processes.count : 0;
		return processes;
	}
	struct table threads = table_by_thread(selection);
	threads.count = threads.count > processes.count ? threads.count : 0;
	table_deinit(&processes);
	return threads;
}

void text_print_shares(struct text_report *text, const struct selection *selection, bool by_process)
{
	struct terminal *terminal = &text->terminal;
	CLEANUP(table_deinit) struct table table = table_of_tasks(selection, by_process);
	if (!table.count)
		return;
	unsigned column = terminal_print(
		terminal, STYLE_DIM, "  %s by %s: ",
		selection->metric == METRIC_CPU ? "time" : metric_info(selection->metric)->name,
		by_process ? "process" : "thread");
	size_t shown = 0;
	for (; shown < table.count; shown++) {
		const struct table_row *row = &table.items[shown];
		CLEANUP(drop_free) char *label = task_label(text->profile, row->key, by_process);
		CLEANUP(drop_free)
		char *item = xasprintf("%s%s %s", shown ? ", " : "", label,
				       selection->metric == METRIC_CPU
					       ? figure_of_share(row->self, selection->total).text
					       : figure_of(UNIT_BYTES, row->self).text);
		if (shown && column + text_columns(item) + strlen(", 1000 more") > terminal->width)
			break;
		column += terminal_print(terminal, STYLE_PLAIN, "%s", item);
	}
	if (shown < table.count)
		terminal_print(terminal, STYLE_DIM, ", %zu more", table.count - shown);
	terminal_newline(terminal);
}

// Growth may be negative, so its shares would mislead.
static void fill_value(struct listing_row *row, const struct selection *selection,
		       const struct table_row *from)
{
	enum metric_unit unit = metric_info(selection->metric)->unit;
	row->cells[0] = figure_of(unit, from->self);
	row->cells[1] = figure_of_error(from->self, from->variance);
	if (selection->metric != METRIC_GROWTH)
		row->cells[2] = figure_of_share(from->self, selection->total);
	if (unit == UNIT_BYTES)
		row->cells[3] = figure_of(UNIT_BLOCKS, from->blocks);
}

static struct listing value_listing(const struct selection *selection, const char *name_header)
{
	static const char *const units[] = {
		[UNIT_BYTES] = "BYTES", [UNIT_BLOCKS] = "BLOCKS", [UNIT_SAMPLES] = "SAMPLES"
	};
	return (struct listing){
		.profile = selection->profile,
		.headers = { units[metric_info(selection->metric)->unit], NULL, "SHARE", "BLOCKS" },
		.name_header = name_header,
	};
}

static void print_section(struct text_report *text, const struct listing *listing, size_t available)
{
	if (!listing->rows.count)
		return;
	terminal_newline(&text->terminal);
	listing_print(listing, &text->terminal);
	if (available > listing->rows.count) {
		terminal_print(&text->terminal, STYLE_DIM, "  and %s more (see --top)",
			       format_count(available - listing->rows.count).text);
		terminal_newline(&text->terminal);
	}
}

static void print_lines(struct text_report *text, const struct selection *selection)
{
	bool is_cpu = selection->metric == METRIC_CPU;
	CLEANUP(table_deinit) struct table table = table_by_line(selection);
	CLEANUP(listing_deinit)
	struct listing listing = value_listing(selection, is_cpu ? "HOTTEST LINE" : "CALL SITE");
	size_t rows = text_rows(text, is_cpu ? DEFAULT_LINE_ROWS : DEFAULT_ROWS);
	for (size_t i = 0; i < table.count && listing.rows.count < rows; i++) {
		if (!is_cpu || text->profile->frames.items[table.items[i].key].line)
			fill_value(listing_add_stack(&listing, table.items[i].stack), selection,
				   &table.items[i]);
	}
	print_section(text, &listing, is_cpu ? 0 : table.count);
}

static void print_functions(struct text_report *text, const struct selection *selection)
{
	CLEANUP(table_deinit) struct table table = table_by_function(selection);
	CLEANUP(listing_deinit) struct listing listing = value_listing(selection, "FUNCTION");
	listing.headers[2] = "SELF";
	listing.headers[3] = "TOTAL";
	for (size_t i = 0; i < MIN(table.count, text_rows(text, DEFAULT_ROWS)); i++) {
		const struct table_row *from = &table.items[i];
		struct listing_row *row =
			listing_add_name(&listing, text->profile->functions.items[from->key].name);
		row->callers = text->profile->stacks.items[from->stack].parent;
		fill_value(row, selection, from);
		row->cells[3] = figure_of_share(from->total, selection->total);
	}
	print_section(text, &listing, table.count);
}

static void print_tasks(struct text_report *text, const struct selection *selection,
			bool by_process)
{
	CLEANUP(table_deinit) struct table table = table_of_tasks(selection, by_process);
	CLEANUP(listing_deinit)
	struct listing listing = value_listing(selection, by_process ? "PROCESS" : "THREAD");
	size_t count = MIN(table.count, text_rows(text, DEFAULT_TASK_ROWS));
	char **labels = xcalloc(count, sizeof(*labels));
	for (size_t i = 0; i < count; i++) {
		labels[i] = task_label(text->profile, table.items[i].key, by_process);
		fill_value(listing_add_name(&listing, labels[i]), selection, &table.items[i]);
	}
	print_section(text, &listing, table.count);
	names_free(labels, count);
}

static struct error *refuse_function(const struct profile *profile, const char *typed)
{
	struct error *err =
		error_create("no stack in %s has a function '%s'", profile->path, typed);
	int hints = 0;
	VEC_EACH(function, &profile->functions) {
		if (hints < 5 &&
		    (strcasestr(function->name, typed) || text_is_near(typed, function->name))) {
			CLEANUP(drop_free) char *name = name_gist(function->name, 200);
			error_hint(err, "did you mean %s?", name);
			hints++;
		}
	}
	return err;
}

// An exact name shuts out the functions that only end in it.
static struct error *find_functions(const struct profile *profile, const char *typed, bool *wanted)
{
	bool found = false;
	for (int exact = 1; exact >= 0 && !found; exact--) {
		for (size_t i = 0; i < profile->functions.count; i++) {
			const struct profile_function *function = &profile->functions.items[i];
			wanted[i] = exact ? !strcmp(function->name, typed) ||
						    !strcmp(function->symbol, typed)
					  : name_answers_to(function->name, typed);
			found |= wanted[i];
		}
	}
	return found ? NULL : refuse_function(profile, typed);
}

static void print_remarks(struct text_report *text, const struct remarks *remarks)
{
	if (remarks->count)
		terminal_newline(&text->terminal);
	terminal_print_remarks(&text->terminal, remarks);
}

// With no metric given, a function that only ever used CPU time is shown by that.
static enum metric choose_metric(const struct report *report, const bool *wanted)
{
	const struct profile *profile = report->profile;
	if (report->query->metric)
		return report->query->metric;
	static const enum metric candidates[] = { METRIC_LIVE, METRIC_PEAK, METRIC_ALLOCATED,
						  METRIC_CPU };
	for (size_t i = 0; i < ARRAY_SIZE(candidates); i++) {
		CLEANUP(selection_deinit) struct selection selection = { 0 };
		error_destroy(query_run_metric(profile, report->query, candidates[i], &selection));
		if (!selection.stacks.count)
			continue;
		CLEANUP(table_deinit)
		struct table table =
			wanted ? table_of_lines_in(&selection, wanted) : (struct table){ 0 };
		if (!wanted || table.count)
			return candidates[i];
	}
	return query_default_metric(profile);
}

static struct error *print_metric(struct text_report *text, const struct report *report)
{
	const struct report_view *view = text->view;
	const char *function = view->callers ? view->callers : view->lines;
	CLEANUP(drop_free)
	bool *wanted = function ? xcalloc(text->profile->functions.count, sizeof(bool)) : NULL;
	struct error *err = function ? find_functions(text->profile, function, wanted) : NULL;
	CLEANUP(selection_deinit) struct selection selection = { 0 };
	if (!err)
		err = query_run_metric(text->profile, report->query, choose_metric(report, wanted),
				       &selection);
	if (err)
		return err;
	CLEANUP(remarks_deinit) struct remarks remarks = { 0 };
	remarks_add_file(&remarks, text->profile);
	remarks_add_selection(&remarks, &selection);
	text_print_heading(text, &selection);
	if (view->callers) {
		text_print_callers(text, &selection, wanted);
	} else if (view->lines) {
		text_print_source(text, &selection, wanted, &remarks);
	} else if (view->tree) {
		text_print_tree(text, &selection);
	} else {
		if (selection.metric == METRIC_CPU)
			print_functions(text, &selection);
		print_lines(text, &selection);
		print_tasks(text, &selection, true);
		print_tasks(text, &selection, false);
	}
	print_remarks(text, &remarks);
	return NULL;
}

struct error *report_write_text(const struct report *report, FILE *out)
{
	const struct report_view *view = &report->view;
	struct text_report text = { report->profile, view, terminal_for(view, out) };
	if (report->query->metric || view->tree || view->callers || view->lines)
		return print_metric(&text, report);
	CLEANUP(overview_deinit) struct overview overview = { 0 };
	struct error *err = overview_init(&overview, report->profile, report->query);
	if (err)
		return err;
	text_print_overview(&text, &overview);
	print_remarks(&text, &overview.remarks);
	return NULL;
}
