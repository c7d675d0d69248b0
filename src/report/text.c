// The text format: chooses the view, and shows one metric as tables.
#include "report/text.h"

#include "base/text.h"
#include "report/names.h"
#include "report/tables.h"
#include "report/task_rows.h"

#define DEFAULT_ROWS 20
#define DEFAULT_LINE_ROWS 10
#define DEFAULT_TASK_ROWS 8
#define FULL_HEADING_COLUMNS 64
#define PEAK_DWARFS_LIVE 10

void text_print_total(struct terminal *terminal, const struct selection *selection)
{
	enum metric_unit unit = metric_info(selection->metric)->unit;
	terminal_print(terminal, STYLE_BOLD, "%s", figure_of(unit, selection->total).text);
	struct short_text error = figure_of_error(selection->total, selection->variance);
	if (*error.text && unit != UNIT_SAMPLES)
		terminal_print(terminal, STYLE_DIM, " %s", error.text);
}

void text_print_span(struct terminal *terminal, const struct selection *selection)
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
	text_print_span(terminal, selection);
	terminal_print(terminal, STYLE_PLAIN, ": ");
	if (selection->total_events) {
		terminal_print(terminal, STYLE_BOLD, "%s",
			       cpu->is_time ? format_duration(selection->total_events).text
					    : format_count(selection->total_events).text);
		terminal_print(terminal, STYLE_PLAIN, "%s in ", cpu->is_time ? "" : " events");
	}
	terminal_print(terminal, STYLE_PLAIN, "%s sample%s",
		       figure_of(UNIT_SAMPLES, selection->total).text,
		       selection->total == 1 ? "" : "s");
	if (*cpu->event && (!cpu->is_time || terminal->width >= FULL_HEADING_COLUMNS))
		terminal_print(terminal, STYLE_PLAIN, " of %s", cpu->event);
	if (cpu->frequency_hz && terminal->width >= FULL_HEADING_COLUMNS)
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
		text_print_span(terminal, selection);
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
	CLEANUP(selection_deinit) struct selection blamed = selection_blamed(selection);
	CLEANUP(table_deinit) struct table table = table_by_line(&blamed);
	CLEANUP(listing_deinit)
	struct listing listing = value_listing(
		selection, is_cpu ? "HOTTEST LINE, WITH ITS LIBRARY CALLS" : "CALL SITE");
	size_t rows = text_rows(text, is_cpu ? DEFAULT_LINE_ROWS : DEFAULT_ROWS);
	for (size_t i = 0; i < table.count && listing.rows.count < rows; i++) {
		const struct profile_frame *frame =
			&text->profile->frames.items[table.items[i].key];
		bool is_minor = frame->in_runtime && table.items[i].self <= selection->total / 100;
		if (!is_cpu || (frame->line && !is_minor))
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
	size_t rows = text_rows(text, DEFAULT_TASK_ROWS);
	CLEANUP(task_rows_deinit)
	struct task_rows tasks = task_rows_of(selection, by_process, rows);
	CLEANUP(listing_deinit)
	struct listing listing = value_listing(selection, by_process ? "PROCESS" : "THREAD");
	for (size_t i = 0; i < MIN(tasks.count, rows); i++)
		fill_value(listing_add_name(&listing, tasks.items[i].label), selection,
			   &tasks.items[i].sums);
	print_section(text, &listing, tasks.count);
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
	bool any = false;
	VEC_EACH(remark, remarks)
		any |= remark->level != REMARK_DEFINITION;
	if (any)
		terminal_newline(&text->terminal);
	terminal_print_remarks(&text->terminal, remarks);
}

// The part of a metric that passes through the wanted functions, or all of it.
static int64_t weigh(const struct report *report, enum metric metric, const bool *wanted)
{
	CLEANUP(selection_deinit) struct selection selection = { 0 };
	error_destroy(query_run_metric(report->profile, report->query, metric, &selection));
	if (!wanted || !selection.stacks.count)
		return selection.total;
	CLEANUP(table_deinit) struct table table = table_of_lines_in(&selection, wanted);
	int64_t sum = 0;
	VEC_EACH(row, &table)
		sum = MAX(sum, row->total);
	return sum;
}

// With no metric given, takes the first that has something to show.
static enum metric choose_metric(const struct report *report, const bool *wanted)
{
	const struct query *query = report->query;
	if (query->metric)
		return query->metric;
	if (!query->from.given) {
		int64_t live = weigh(report, METRIC_LIVE, wanted);
		if (!query->at.given && !query->to.given &&
		    weigh(report, METRIC_PEAK, wanted) / PEAK_DWARFS_LIVE > live)
			return METRIC_PEAK;
		if (live)
			return METRIC_LIVE;
	}
	if (weigh(report, METRIC_ALLOCATED, wanted))
		return METRIC_ALLOCATED;
	return weigh(report, METRIC_CPU, wanted) ? METRIC_CPU
						 : query_default_metric(report->profile);
}

static struct error *print_metric(struct text_report *text, const struct report *report)
{
	const struct report_view *view = text->view;
	const char *function = view->callers ? view->callers : view->lines;
	// Heap stacks end before the call of malloc(), so every one of them is its caller.
	if (view->callers && !strcmp(function, "malloc") && report->query->metric != METRIC_CPU &&
	    text->profile->sites.count)
		function = NULL;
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
	return NULL;
}
