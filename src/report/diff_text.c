// A diff for a terminal.
#include "report/diff.h"
#include "report/listing.h"
#include "report/names.h"

#include <math.h>
#include <string.h>

enum {
	OVERVIEW_ROWS = 4,
	FUNCTION_ROWS = 15,
	STACK_ROWS = 5
};

struct text_diff {
	const struct diff *diff;
	const struct report_view *view;
	struct terminal terminal;
};

static void print_recording(struct text_diff *text, enum diff_side side)
{
	const struct profile *profile = text->diff->profiles[side];
	CLEANUP(drop_free)
	char *line =
		xasprintf("%s, %s%s%s", profile->path, format_duration(profile->duration_ns).text,
			  *profile->command ? " of " : "", profile->command);
	unsigned used = terminal_print(&text->terminal, STYLE_DIM, "%s  ", diff_side_name(side));
	CLEANUP(drop_free)
	char *fitted = text_fit(line, MAX(text->terminal.width, 2 * used) - used);
	terminal_print(&text->terminal, STYLE_PLAIN, "%s", fitted);
	terminal_newline(&text->terminal);
}

static void print_uncertainty(struct terminal *terminal, const struct comparison *comparison)
{
	const struct diff_amount *total = &comparison->total;
	bool is_noise = diff_within_noise(total);
	int64_t margin =
		(int64_t)fmin(is_noise ? diff_noise(total) : margin_of(total->variance), 0x1p62);
	if (margin)
		terminal_print(terminal, STYLE_DIM, "%s ±%s",
			       is_noise ? ", within sampling noise of" : "",
			       diff_figure(comparison->unit, margin).text);
}

static void print_heading(struct terminal *terminal, const struct comparison *comparison)
{
	const struct diff_amount *total = &comparison->total;
	const char *heap = comparison->selections[SIDE_NEW].heap;
	int64_t change = change_of(total);
	terminal_newline(terminal);
	terminal_print(terminal, STYLE_BOLD, "%s", metric_info(comparison->metric)->title);
	if (heap && strcmp(heap, PROFILE_DEFAULT_HEAP) != 0)
		terminal_print(terminal, STYLE_BOLD, " of %s", heap);
	terminal_print(terminal, STYLE_PLAIN, ": %s → %s, ",
		       diff_figure(comparison->unit, total->values[SIDE_OLD]).text,
		       diff_figure(comparison->unit, total->values[SIDE_NEW]).text);
	enum style style = diff_within_noise(total) ? STYLE_PLAIN
			   : change > 0		    ? STYLE_BAD
						    : STYLE_GOOD;
	terminal_print(terminal, style, "%s",
		       change ? diff_signed_figure(comparison->unit, change).text : "no change");
	if (change && total->values[SIDE_OLD] > 0)
		terminal_print(terminal, style, " (%+.1f%%)",
			       100 * (double)change / (double)total->values[SIDE_OLD]);
	if (change)
		print_uncertainty(terminal, comparison);
	terminal_newline(terminal);
}

static struct listing change_listing(const struct text_diff *text, const char *name_header)
{
	return (struct listing){ .profile = &text->diff->merged,
				 .headers = { "CHANGE", NULL, "OLD", "NEW", "OLD %", "NEW %" },
				 .name_header = name_header };
}

static void fill_amount(struct listing_row *row, const struct comparison *comparison,
			const struct diff_amount *amount)
{
	row->cells[0] = diff_signed_figure(comparison->unit, change_of(amount));
	row->cells[1] = figure_of_error(change_of(amount), amount->variance);
	for (enum diff_side side = 0; side < SIDE_COUNT; side++) {
		row->cells[2 + side] = diff_figure(comparison->unit, amount->values[side]);
		if (comparison->metric == METRIC_CPU)
			row->cells[4 + side] = figure_of_share(amount->values[side],
							       comparison->total.values[side]);
	}
}

// Changes that sampling can explain are shown only when rows are asked for.
static bool is_worth_a_row(const struct text_diff *text, const struct diff_amount *amount)
{
	return text->view->top ? change_of(amount) != 0 : !diff_within_noise(amount);
}

// The callers on the stack that added most to the function's change.
static uint32_t main_callers(const struct diff *diff, const struct comparison *comparison,
			     const struct diff_function *function)
{
	VEC_EACH(row, &comparison->blamed_stacks) {
		if (row->stack &&
		    stack_frame(&diff->merged, row->stack)->function == function->function &&
		    (change_of(&row->amount) > 0) == (change_of(&function->self) > 0))
			return diff->merged.stacks.items[row->stack].parent;
	}
	return 0;
}

static void print_omitted(struct terminal *terminal, size_t real, size_t noise)
{
	if (!real && !noise)
		return;
	terminal_print(terminal, STYLE_DIM, "  not shown (see --top): ");
	if (real)
		terminal_print(terminal, STYLE_DIM, "%s smaller%s", format_count(real).text,
			       noise ? ", " : "");
	if (noise)
		terminal_print(terminal, STYLE_DIM, "%s within sampling noise",
			       format_count(noise).text);
	terminal_newline(terminal);
}

static void print_functions(struct text_diff *text, const struct comparison *comparison)
{
	const struct diff *diff = text->diff;
	size_t wanted = text->view->top ?: diff->is_overview ? OVERVIEW_ROWS : FUNCTION_ROWS;
	size_t real = 0, noise = 0;
	CLEANUP(listing_deinit) struct listing listing = change_listing(text, "FUNCTION");
	VEC_EACH(function, &comparison->functions) {
		if (!is_worth_a_row(text, &function->self)) {
			noise += change_of(&function->self) != 0;
		} else if (listing.rows.count == wanted) {
			real++;
		} else {
			struct listing_row *row = listing_add_name(
				&listing, diff->merged.functions.items[function->function].name);
			row->place = function->line;
			if (listing.rows.count <= FUNCTION_ROWS) // Each takes a search.
				row->callers = main_callers(diff, comparison, function);
			fill_amount(row, comparison, &function->self);
		}
	}
	listing_print(&listing, &text->terminal);
	if (!diff->is_overview)
		print_omitted(&text->terminal, real, noise);
}

// Lists the stacks of functions that have several, since their changes may cancel out.
static void print_stacks(struct text_diff *text, const struct comparison *comparison)
{
	const struct profile *merged = &text->diff->merged;
	CLEANUP(drop_free)
	int64_t *change_in = xcalloc(merged->functions.count, sizeof(*change_in));
	VEC_EACH(function, &comparison->functions)
		change_in[function->function] = change_of(&function->self);
	CLEANUP(listing_deinit) struct listing listing = change_listing(text, "STACK");
	VEC_EACH(row, &comparison->blamed_stacks) {
		if (listing.rows.count == (text->view->top ?: STACK_ROWS))
			break;
		if (row->stack && is_worth_a_row(text, &row->amount) &&
		    change_of(&row->amount) != change_in[stack_frame(merged, row->stack)->function])
			fill_amount(listing_add_stack(&listing, row->stack), comparison,
				    &row->amount);
	}
	if (listing.rows.count)
		terminal_newline(&text->terminal);
	listing_print(&listing, &text->terminal);
}

void diff_write_text(const struct diff *diff, const struct report_view *view, FILE *out)
{
	struct text_diff text = { diff, view, terminal_for(view, out) };
	print_recording(&text, SIDE_OLD);
	print_recording(&text, SIDE_NEW);
	VEC_EACH(comparison, &diff->comparisons) {
		print_heading(&text.terminal, comparison);
		print_functions(&text, comparison);
		if (!diff->is_overview)
			print_stacks(&text, comparison);
	}
	CLEANUP(remarks_deinit) struct remarks remarks = diff_remarks(diff);
	if (remarks.count)
		terminal_newline(&text.terminal);
	terminal_print_remarks(&text.terminal, &remarks);
}
