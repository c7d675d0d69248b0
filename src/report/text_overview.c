// The overview: heap and CPU together on one screen.
#include "base/map.h"
#include "report/memory.h"
#include "report/names.h"
#include "report/tables.h"
#include "report/task_rows.h"
#include "report/text.h"
#include "report/text_fit.h"

#include <math.h>
#include <string.h>

#define DEFAULT_HEIGHT 30
#define TASKS_BEFORE_MERGING 4
#define SMALLEST_MAPPINGS MIB // Every runtime maps a few pages.
// What is live at the end competes for rows with at least this weight, however small it is.
#define LEAST_WEIGHT_OF_LIVE 0.15

enum {
	PEAK,
	LIVE,
	ALLOCATED,
	HEAP_COLUMNS
};

static size_t count_pids(const struct profile *profile)
{
	CLEANUP(map_deinit) struct map pids = { 0 };
	VEC_EACH(process, &profile->processes)
		map_insert(&pids, (uint32_t)process->pid);
	return pids.count;
}

static void print_title(struct text_report *text)
{
	const struct profile *profile = text->profile;
	size_t pids = count_pids(profile);
	CLEANUP(drop_free)
	char *facts = pids == 1 ? xasprintf("pid %d", profile->processes.items[0].pid)
				: xasprintf("%zu processes", pids);
	const char *title = profile->command;
	if (!*title && pids == 1)
		title = *VEC_LAST(&profile->processes).command
				? VEC_LAST(&profile->processes).command
				: VEC_LAST(&profile->processes).name;
	CLEANUP(drop_free)
	char *fitted = text_fit_start(*title ? title : profile->path, text->terminal.width - 28);
	terminal_print(&text->terminal, STYLE_BOLD, "%s", fitted);
	terminal_print(&text->terminal, STYLE_DIM, "  %s, %s",
		       format_duration(profile->duration_ns).text, facts);
	terminal_newline(&text->terminal);
}

static void print_gap(struct text_report *text, const struct fit *fit)
{
	if (fit->amounts[FIT_GAPS])
		terminal_newline(&text->terminal);
}

// Goes on to a new line if `columns` more would not fit.
static void continue_line(struct terminal *terminal, const char *separator, unsigned columns)
{
	terminal_print(terminal, STYLE_PLAIN, "%s", separator);
	if (terminal->column + 1 + columns > terminal->width) {
		terminal_newline(terminal);
		terminal_print(terminal, STYLE_PLAIN, " ");
	}
	terminal_print(terminal, STYLE_PLAIN, " ");
}

static void print_total(struct terminal *terminal, const char *separator, const char *label,
			const struct selection *selection)
{
	struct short_text error = figure_of_error(selection->total, selection->variance);
	continue_line(terminal, separator,
		      strlen(label) + strlen(figure_of(UNIT_BYTES, selection->total).text) +
			      strlen(error.text) + strlen(" ,"));
	terminal_print(terminal, STYLE_PLAIN, "%s ", label);
	text_print_total(terminal, selection);
}

void text_print_heap_totals(struct terminal *terminal, const struct overview *overview)
{
	bool is_default = !strcmp(overview->live.heap, PROFILE_DEFAULT_HEAP);
	terminal_print(terminal, STYLE_BOLD, "Heap%s%s", is_default ? "" : " ",
		       is_default ? "" : overview->live.heap);
	print_total(terminal, ":", overview->peak.process_count > 1 ? "sum of peaks" : "peak",
		    &overview->peak);
	CLEANUP(drop_free)
	char *live = xasprintf("live %s", selection_moment(&overview->live).text);
	print_total(terminal, ",", live, &overview->live);
	print_total(terminal, ",", "allocated", &overview->allocated);
	text_print_span(terminal, &overview->allocated);
	if (overview->live.quality.lost)
		terminal_print(terminal, STYLE_WARN, " (%s lost)",
			       format_count(overview->live.quality.lost).text);
	terminal_newline(terminal);
}

static void print_block_counts(struct terminal *terminal, const struct overview *overview)
{
	uint64_t interval = 0;
	VEC_EACH(heap, &overview->profile->heaps)
		interval = MAX(interval,
			       selection_has_heap(&overview->live, heap) ? heap->interval : 0);
	int64_t blocks = overview->allocated.total_blocks;
	terminal_print(terminal, STYLE_DIM, "  %s allocation%s",
		       figure_of(UNIT_BLOCKS, blocks).text, blocks == 1 ? "" : "s");
	if (overview->temporary.total > blocks / 100)
		terminal_print(terminal, STYLE_DIM, ", %s temporary",
			       figure_of_share(overview->temporary.total, blocks).text);
	if (interval) {
		CLEANUP(drop_free)
		char *method = interval == 1 ? xstrdup("exact")
					     : xasprintf("estimated from a sample every %s",
							 format_size(interval).text);
		continue_line(terminal, ";", strlen(method));
		terminal_print(terminal, STYLE_DIM, "%s", method);
	}
	terminal_newline(terminal);
}

// The largest processes or threads on one line, if there are several.
static void print_shares(struct terminal *terminal, const struct selection *selection,
			 bool by_process)
{
	CLEANUP(task_rows_deinit)
	struct task_rows tasks = task_rows_of(selection, by_process, TASKS_BEFORE_MERGING);
	if (!tasks.count)
		return;
	bool is_cpu = selection->metric == METRIC_CPU;
	terminal_print(terminal, STYLE_DIM,
		       "  %s by %s: ", is_cpu ? "time" : metric_info(selection->metric)->name,
		       by_process ? "process" : "thread");
	size_t shown = 0;
	for (; shown < tasks.count; shown++) {
		int64_t value = tasks.items[shown].sums.self;
		CLEANUP(drop_free)
		char *item = xasprintf("%s%s %s", shown ? ", " : "", tasks.items[shown].label,
				       is_cpu ? figure_of_share(value, selection->total).text
					      : figure_of(UNIT_BYTES, value).text);
		size_t reserved = shown + 1 < tasks.count ? strlen(", 1000 more") : 0;
		if (shown && terminal->column + text_columns(item) + reserved > terminal->width)
			break;
		terminal_print(terminal, STYLE_PLAIN, "%s", item);
	}
	if (shown < tasks.count)
		terminal_print(terminal, STYLE_DIM, ", %zu more", tasks.count - shown);
	terminal_newline(terminal);
}

// A call site with its figure in each column.
struct site {
	uint32_t stack;
	const struct table_row *rows[HEAP_COLUMNS];
};

static int compare_sites(const void *left, const void *right)
{
	const struct site *a = left, *b = right;
	for (int column = 0; column < HEAP_COLUMNS; column++) {
		int order = COMPARE(b->rows[column] ? b->rows[column]->self : 0,
				    a->rows[column] ? a->rows[column]->self : 0);
		if (order)
			return order;
	}
	return COMPARE(a->stack, b->stack);
}

static double claim_to_a_row(const struct overview *overview, int column,
			     const struct table_row *row, bool is_largest)
{
	const struct profile *profile = overview->profile;
	const struct selection *whole = column == PEAK	 ? &overview->peak
					: column == LIVE ? &overview->live
							 : &overview->allocated;
	double claim = (double)row->self / (double)whole->total;
	if (column != LIVE)
		return claim + is_largest;
	// What a runtime keeps to the end is seldom a leak, and one or two samples are mere chance.
	double weight = fmin((double)whole->total / fmax((double)overview->peak.total, 1), 1);
	if (stack_frame(profile, row->stack)->in_runtime ||
	    margin_of(row->variance) * 2 > (double)row->self)
		return claim * weight;
	return claim * fmax(weight, LEAST_WEIGHT_OF_LIVE) + is_largest;
}

// Takes the largest site of each column, and then those with the largest share of theirs.
static size_t pick_sites(const struct overview *overview, const struct table *tables,
			 struct site *sites, size_t wanted)
{
	CLEANUP(map_deinit) struct map picked = { 0 };
	size_t next[HEAP_COLUMNS] = { 0 };
	while (picked.count < wanted) {
		const struct table_row *best = NULL;
		double best_claim = 0;
		for (int column = 0; column < HEAP_COLUMNS; column++) {
			const struct table *table = &tables[column];
			while (next[column] < table->count &&
			       map_find(&picked, table->items[next[column]].key))
				next[column]++;
			if (next[column] == table->count)
				continue;
			const struct table_row *row = &table->items[next[column]];
			double claim = claim_to_a_row(overview, column, row, !next[column]);
			if (!best || claim > best_claim) {
				best = row;
				best_claim = claim;
			}
		}
		if (!best)
			break;
		size_t place = picked.count;
		sites[place].stack = best->stack;
		map_insert(&picked, best->key)->value = place;
	}
	for (int column = 0; column < HEAP_COLUMNS; column++) {
		VEC_EACH(row, &tables[column]) {
			const struct map_entry *place = map_find(&picked, row->key);
			if (place)
				sites[place->value].rows[column] = row;
		}
	}
	return picked.count;
}

// The mark stands for an error of a tenth or more, for which the overview has no room.
static struct short_text rough_size(const struct table_row *row)
{
	if (!row)
		return (struct short_text){ "-" };
	struct short_text out;
	snprintf(out.text, sizeof(out.text), "%s%.20s",
		 margin_of(row->variance) * 10 >= (double)row->self ? "~" : "",
		 figure_of(UNIT_BYTES, row->self).text);
	return out;
}

static void print_call_sites(struct text_report *text, const struct overview *overview,
			     size_t wanted)
{
	struct table tables[] = { table_by_line(&overview->peak), table_by_line(&overview->live),
				  table_by_line(&overview->allocated) };
	wanted = MIN(wanted, tables[PEAK].count + tables[LIVE].count + tables[ALLOCATED].count);
	CLEANUP(drop_free) struct site *sites = xcalloc(wanted, sizeof(*sites));
	size_t count = pick_sites(overview, tables, sites, wanted);
	qsort(sites, count, sizeof(*sites), compare_sites);
	CLEANUP(listing_deinit)
	struct listing listing = { .profile = text->profile,
				   .headers = { "PEAK", "LIVE", "ALLOCATED" },
				   .name_header = "CALL SITE" };
	for (size_t i = 0; i < count; i++) {
		struct listing_row *row = listing_add_stack(&listing, sites[i].stack);
		for (int column = 0; column < HEAP_COLUMNS; column++)
			row->cells[column] = rough_size(sites[i].rows[column]);
	}
	listing_print(&listing, &text->terminal);
	for (int column = 0; column < HEAP_COLUMNS; column++)
		table_deinit(&tables[column]);
}

static void add_suspects(struct text_report *text, struct listing *listing,
			 const struct leak_suspects *suspects, size_t rows, bool names_heap)
{
	bool names_pid = count_pids(text->profile) > 1;
	for (size_t i = 0; i < MIN(suspects->count, rows); i++) {
		const struct leak_suspect *suspect = &suspects->items[i];
		const struct profile_heap *heap = &text->profile->heaps.items[suspect->heap];
		struct listing_row *row = listing_add_stack(listing, suspect->stack);
		bool is_slow = suspect->bytes_per_second < 100;
		snprintf(
			row->cells[0].text, sizeof(row->cells[0].text), "+%.20s/%s",
			format_size((uint64_t)fmin(suspect->bytes_per_second * (is_slow ? 3600 : 1),
						   0x1p62))
				.text,
			is_slow ? "h" : "s");
		snprintf(row->cells[1].text, sizeof(row->cells[1].text), "%s %.20s",
			 suspect->freed_at_exit ? "reached" : "now",
			 figure_of(UNIT_BYTES, suspect->live_bytes).text);
		if (names_pid)
			snprintf(row->cells[2].text, sizeof(row->cells[2].text), "pid %d",
				 text->profile->processes.items[heap->process].pid);
		if (names_heap) {
			CLEANUP(drop_free) char *name = text_fit(heap->name, 12);
			snprintf(row->cells[3].text, sizeof(row->cells[3].text), "%s", name);
		}
	}
}

static void print_suspects(struct text_report *text, const struct overview *overview,
			   const struct fit *fit)
{
	size_t rows = fit->amounts[FIT_SUSPECTS];
	CLEANUP(listing_deinit)
	struct listing listing = { .profile = text->profile, .headers = { "", "" } };
	add_suspects(text, &listing, &overview->suspects, rows, false);
	VEC_EACH(heap, &overview->other_heaps) {
		if (listing.rows.count <= rows)
			add_suspects(text, &listing, &(*heap)->suspects, rows, true);
	}
	if (!listing.rows.count)
		return;
	print_gap(text, fit);
	terminal_print(&text->terminal, STYLE_BAD, "Leak suspects");
	terminal_print(&text->terminal, STYLE_PLAIN, ": live memory that kept rising");
	terminal_newline(&text->terminal);
	listing_print(&listing, &text->terminal);
}

static void print_other_heaps(struct text_report *text, const struct overview *overview,
			      size_t rows)
{
	CLEANUP(listing_deinit)
	struct listing listing = { .profile = text->profile,
				   .headers = { "OTHER HEAP", "PEAK", "LIVE", NULL },
				   .name_header = "LARGEST CALL SITE (more with --heaps)" };
	for (size_t i = 0; i < overview->other_heaps.count && listing.rows.count < rows; i++) {
		const struct other_heap *heap = overview->other_heaps.items[i];
		CLEANUP(table_deinit) struct table table = table_by_line(&heap->peak);
		if (!table.count || (!strcmp(heap->query.heap, "mmap") && overview->has_heap &&
				     heap->peak.total < (int64_t)SMALLEST_MAPPINGS))
			continue;
		struct listing_row *row = listing_add_stack(&listing, table.items[0].stack);
		CLEANUP(drop_free) char *name = text_fit(heap->query.heap, 20);
		snprintf(row->cells[0].text, sizeof(row->cells[0].text), "%s%s", name,
			 strcmp(name, "mmap") ? "" : ", reserved");
		row->cells[1] = figure_of(UNIT_BYTES, heap->peak.total);
		row->cells[2] = figure_of(UNIT_BYTES, heap->live.total);
	}
	listing_print(&listing, &text->terminal);
}

// Functions are ranked with the time that they spend in the runtime, which nobody means to edit.
static void print_cpu(struct text_report *text, const struct selection *cpu, const struct fit *fit)
{
	size_t wanted = fit->amounts[FIT_FUNCTIONS];
	const struct profile *profile = text->profile;
	CLEANUP(selection_deinit) struct selection blamed = selection_blamed(cpu);
	CLEANUP(table_deinit) struct table functions = table_by_function(&blamed);
	CLEANUP(table_deinit) struct table lines = table_by_line(&blamed);
	CLEANUP(drop_free) uint32_t *hottest = xcalloc(profile->functions.count, sizeof(*hottest));
	for (size_t i = lines.count; i--;)
		hottest[profile->frames.items[lines.items[i].key].function] = lines.items[i].stack;
	CLEANUP(drop_free)
	int64_t *in_libraries = xcalloc(profile->functions.count, sizeof(int64_t));
	VEC_EACH(selected, &cpu->stacks) {
		uint32_t own = stack_blame(profile, selected->stack);
		if (own != selected->stack)
			in_libraries[stack_frame(profile, own)->function] += selected->value;
	}
	CLEANUP(listing_deinit)
	struct listing listing = { .profile = profile,
				   .headers = { "SELF", "+LIBS", "TOTAL" },
				   .name_header = "FUNCTION, AND ITS HOTTEST LINE" };
	for (size_t i = 0; i < MIN(functions.count, wanted) && functions.items[i].self; i++) {
		const struct table_row *function = &functions.items[i];
		if (!text->view->top && i && function->self < cpu->total / 200)
			break;
		struct listing_row *row = listing_add_stack(&listing, hottest[function->key]);
		int64_t libraries = in_libraries[function->key];
		row->cells[0] = figure_of_share(function->self - libraries, cpu->total);
		if (libraries)
			row->cells[1] = figure_of_share(libraries, cpu->total);
		row->cells[2] = figure_of_share(function->total, cpu->total);
	}
	print_gap(text, fit);
	text_print_heading(text, cpu);
	listing_print(&listing, &text->terminal);
	if (fit->amounts[FIT_SHARES]) {
		print_shares(&text->terminal, cpu, true);
		print_shares(&text->terminal, cpu, false);
	}
}

static void print_remarks(struct text_report *text, const struct remarks *remarks,
			  const struct fit *fit)
{
	CLEANUP(drop_vec) struct remarks shown = { 0 };
	VEC_EACH(remark, remarks) {
		if (remark->level == REMARK_DEFINITION)
			continue;
		VEC_PUSH(&shown, *remark);
		if (!fit->amounts[FIT_HINTS])
			VEC_LAST(&shown).hint = NULL;
	}
	if (shown.count)
		print_gap(text, fit);
	terminal_print_remarks(&text->terminal, &shown);
}

static void print_sections(struct text_report *text, const struct overview *overview,
			   const struct fit *fit)
{
	const struct query *query = overview->query;
	print_title(text);
	if (overview->has_heap) {
		print_gap(text, fit);
		text_print_heap_totals(&text->terminal, overview);
		print_block_counts(&text->terminal, overview);
		text_print_chart(text, &overview->live, (int)fit->amounts[FIT_CHART]);
		print_call_sites(text, overview, fit->amounts[FIT_SITES]);
		if (fit->amounts[FIT_SHARES])
			print_shares(&text->terminal, &overview->peak, true);
	}
	print_other_heaps(text, overview, MAX(fit->amounts[FIT_OTHER_HEAPS], !overview->has_heap));
	print_suspects(text, overview, fit);
	if (text->profile->memory.readings.count && !query_splits_processes(query)) {
		print_gap(text, fit);
		memory_write_text(&text->terminal, text->profile, query,
				  fit->amounts[FIT_RESIDENT]);
	}
	if (overview->has_cpu)
		print_cpu(text, &overview->cpu, fit);
	print_remarks(text, &overview->remarks, fit);
}

static size_t count_excess_lines(const struct text_report *text, const struct overview *overview,
				 const struct fit *fit)
{
	struct text_report trial = *text;
	trial.terminal.out = NULL;
	print_sections(&trial, overview, fit);
	// The last line is the shell's prompt.
	size_t height = text->view->height ? text->view->height - 1 : DEFAULT_HEIGHT;
	return trial.terminal.lines - MIN(height, trial.terminal.lines);
}

void text_print_overview(struct text_report *text, const struct overview *overview)
{
	struct fit fit = fit_create(overview->has_heap && overview->has_cpu, text->view->top);
	for (bool may_shrink = !text->view->top; may_shrink;) {
		size_t excess = count_excess_lines(text, overview, &fit);
		may_shrink = excess && fit_shrink(&fit, excess, text->view->height);
	}
	print_sections(text, overview, &fit);
}
