// The overview: heap and CPU together on one screen.
#include "base/map.h"
#include "report/memory.h"
#include "report/names.h"
#include "report/tables.h"
#include "report/text.h"

#include <math.h>
#include <string.h>

#define ROWS_WHEN_SHARED 6
#define ROWS_WHEN_ALONE 10
#define SUSPECT_ROWS 3
#define OTHER_HEAP_ROWS 3

enum {
	PEAK,
	LIVE,
	ALLOCATED,
	HEAP_COLUMNS
};

static void print_title(struct text_report *text)
{
	const struct profile *profile = text->profile;
	CLEANUP(map_deinit) struct map pids = { 0 };
	VEC_EACH(process, &profile->processes)
		map_insert(&pids, (uint32_t)process->pid);
	CLEANUP(drop_free)
	char *facts = pids.count == 1 ? xasprintf("pid %d", profile->processes.items[0].pid)
				      : xasprintf("%zu processes", pids.count);
	const char *title = profile->command;
	if (!*title && pids.count == 1)
		title = *VEC_LAST(&profile->processes).command
				? VEC_LAST(&profile->processes).command
				: VEC_LAST(&profile->processes).name;
	CLEANUP(drop_free)
	char *fitted = text_fit(*title ? title : profile->path, text->terminal.width - 28);
	terminal_print(&text->terminal, STYLE_BOLD, "%s", fitted);
	terminal_print(&text->terminal, STYLE_DIM, "  %s, %s",
		       format_duration(profile->duration_ns).text, facts);
	terminal_newline(&text->terminal);
}

void text_print_heap_totals(struct terminal *terminal, const struct overview *overview)
{
	bool is_default = !strcmp(overview->live.heap, PROFILE_DEFAULT_HEAP);
	terminal_print(terminal, STYLE_BOLD, "Heap%s%s", is_default ? "" : " ",
		       is_default ? "" : overview->live.heap);
	terminal_print(terminal, STYLE_PLAIN, ": %s ",
		       overview->peak.process_count > 1 ? "sum of peaks" : "peak");
	text_print_total(terminal, &overview->peak);
	terminal_print(terminal, STYLE_PLAIN, ", live %s ", selection_moment(&overview->live).text);
	text_print_total(terminal, &overview->live);
	terminal_print(terminal, STYLE_PLAIN, ", allocated ");
	text_print_total(terminal, &overview->allocated);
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
		terminal_print(terminal, STYLE_DIM, ", %s of them temporary",
			       figure_of_share(overview->temporary.total, blocks).text);
	if (interval > 1)
		terminal_print(terminal, STYLE_DIM, "; estimated from a sample every %s",
			       format_size(interval).text);
	else if (interval)
		terminal_print(terminal, STYLE_DIM, "; exact");
	terminal_newline(terminal);
}

// A call site with its figure in each column.
struct site {
	uint32_t stack;
	const struct table_row *rows[HEAP_COLUMNS];
};

static const struct table_row *find_row(const struct table *table, uint32_t key)
{
	VEC_EACH(row, table) {
		if (row->key == key)
			return row;
	}
	return NULL;
}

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

// Takes turns among the columns, so that the largest of each is there.
static size_t pick_sites(const struct table *tables, struct site *sites, size_t wanted)
{
	CLEANUP(map_deinit) struct map picked = { 0 };
	size_t ranks = MAX(tables[PEAK].count, MAX(tables[LIVE].count, tables[ALLOCATED].count));
	for (size_t turn = 0; turn < ranks * HEAP_COLUMNS && picked.count < wanted; turn++) {
		const struct table *table = &tables[turn % HEAP_COLUMNS];
		const struct table_row *row = turn / HEAP_COLUMNS < table->count
						      ? &table->items[turn / HEAP_COLUMNS]
						      : NULL;
		if (!row || map_find(&picked, row->key))
			continue;
		struct site *site = &sites[picked.count];
		map_insert(&picked, row->key);
		site->stack = row->stack;
		for (int column = 0; column < HEAP_COLUMNS; column++)
			site->rows[column] = find_row(&tables[column], row->key);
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
	size_t count = pick_sites(tables, sites, wanted);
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
			 const struct leak_suspects *suspects, bool names_heap)
{
	for (size_t i = 0; i < MIN(suspects->count, text_rows(text, SUSPECT_ROWS)); i++) {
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
		snprintf(row->cells[1].text, sizeof(row->cells[1].text), "now %.20s",
			 figure_of(UNIT_BYTES, suspect->live_bytes).text);
		if (text->profile->processes.count > 1)
			snprintf(row->cells[2].text, sizeof(row->cells[2].text), "pid %d",
				 text->profile->processes.items[heap->process].pid);
		if (names_heap) {
			CLEANUP(drop_free) char *name = text_fit(heap->name, 12);
			snprintf(row->cells[3].text, sizeof(row->cells[3].text), "%s", name);
		}
	}
}

static void print_suspects(struct text_report *text, const struct overview *overview)
{
	CLEANUP(listing_deinit)
	struct listing listing = { .profile = text->profile, .headers = { "", "" } };
	add_suspects(text, &listing, &overview->suspects, false);
	VEC_EACH(heap, &overview->other_heaps) {
		if (listing.rows.count <= text_rows(text, SUSPECT_ROWS))
			add_suspects(text, &listing, &(*heap)->suspects, true);
	}
	if (!listing.rows.count)
		return;
	terminal_newline(&text->terminal);
	terminal_print(&text->terminal, STYLE_BAD, "Leak suspects");
	terminal_print(&text->terminal, STYLE_PLAIN, ": live memory that kept rising");
	terminal_newline(&text->terminal);
	listing_print(&listing, &text->terminal);
}

static void print_other_heaps(struct text_report *text, const struct overview *overview)
{
	CLEANUP(listing_deinit)
	struct listing listing = { .profile = text->profile,
				   .headers = { "OTHER HEAP", "PEAK", "LIVE", NULL },
				   .name_header = "LARGEST CALL SITE (more with --heaps)" };
	for (size_t i = 0; i < MIN(overview->other_heaps.count, text_rows(text, OTHER_HEAP_ROWS));
	     i++) {
		const struct other_heap *heap = overview->other_heaps.items[i];
		CLEANUP(table_deinit) struct table table = table_by_line(&heap->peak);
		if (!table.count)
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

static void print_cpu(struct text_report *text, const struct selection *cpu, size_t wanted)
{
	CLEANUP(table_deinit) struct table functions = table_by_function(cpu);
	CLEANUP(table_deinit) struct table lines = table_by_line(cpu);
	CLEANUP(listing_deinit)
	struct listing listing = { .profile = text->profile,
				   .headers = { "SELF", "TOTAL" },
				   .name_header = "FUNCTION, AND ITS HOTTEST LINE" };
	CLEANUP(drop_free)
	uint32_t *hottest = xcalloc(text->profile->functions.count, sizeof(*hottest));
	for (size_t i = lines.count; i--;)
		hottest[text->profile->frames.items[lines.items[i].key].function] =
			lines.items[i].stack;
	for (size_t i = 0; i < MIN(functions.count, wanted) && functions.items[i].self; i++) {
		const struct table_row *function = &functions.items[i];
		struct listing_row *row = listing_add_stack(&listing, hottest[function->key]);
		row->cells[0] = figure_of_share(function->self, cpu->total);
		row->cells[1] = figure_of_share(function->total, cpu->total);
	}
	terminal_newline(&text->terminal);
	text_print_heading(text, cpu);
	listing_print(&listing, &text->terminal);
	text_print_shares(text, cpu, true);
	text_print_shares(text, cpu, false);
}

void text_print_overview(struct text_report *text, const struct overview *overview)
{
	size_t rows = text_rows(text, overview->has_heap && overview->has_cpu ? ROWS_WHEN_SHARED
									      : ROWS_WHEN_ALONE);
	print_title(text);
	if (overview->has_heap) {
		terminal_newline(&text->terminal);
		text_print_heap_totals(&text->terminal, overview);
		print_block_counts(&text->terminal, overview);
		text_print_chart(text, &overview->live);
		print_call_sites(text, overview, rows);
		text_print_shares(text, &overview->peak, true);
	}
	print_other_heaps(text, overview);
	print_suspects(text, overview);
	if (text->profile->memory.readings.count)
		terminal_newline(&text->terminal);
	memory_write_text(&text->terminal, text->profile, overview->query);
	if (overview->has_cpu)
		print_cpu(text, &overview->cpu, rows);
}
