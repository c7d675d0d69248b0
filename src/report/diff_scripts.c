// A diff for scripts: JSON, and folded stacks with two values.
#include "base/buf.h"
#include "base/clock.h"
#include "report/diff.h"
#include "report/json_writer.h"
#include "report/terminal.h"

#include <inttypes.h>
#include <math.h>

enum {
	OVERVIEW_ROWS = 20,
	STACK_ROWS = 100
};

typedef VEC(const char *) name_list;

// Innermost first.
static void list_names(name_list *names, const struct profile *profile, uint32_t stack)
{
	for (names->count = 0; stack; stack = profile->stacks.items[stack].parent)
		VEC_PUSH(names, stack_function(profile, stack)->name);
}

void diff_write_folded(const struct diff *diff, const struct report_view *view, FILE *out)
{
	(void)view;
	CLEANUP(drop_vec) name_list names = { 0 };
	CLEANUP(buf_deinit) struct buf line = { 0 };
	const struct comparison *comparison = diff_main_comparison(diff);
	VEC_EACH(row, &comparison->stacks) {
		line.size = 0;
		list_names(&names, &diff->merged, row->stack);
		while (names.count) {
			folded_append_name(&line, VEC_POP(&names));
			buf_puts(&line, names.count ? ";" : "");
		}
		fprintf(out, "%s %" PRId64 " %" PRId64 "\n",
			row->stack ? buf_text(&line) : "[unknown]", row->amount.values[SIDE_OLD],
			row->amount.values[SIDE_NEW]);
	}
}

static double share_of(const struct comparison *comparison, const struct diff_amount *amount,
		       enum diff_side side)
{
	int64_t whole = comparison->total.values[side];
	return whole ? (double)amount->values[side] / (double)whole : NAN;
}

static void write_functions(struct json_writer *json, const struct diff *diff,
			    const struct comparison *comparison, size_t rows)
{
	json_begin_array(json, "functions");
	for (size_t i = 0; i < MIN(comparison->functions.count, rows); i++) {
		const struct diff_function *function = &comparison->functions.items[i];
		const struct profile_frame *line = function->line;
		json_begin_row(json, NULL);
		json_string(json, "name", diff->merged.functions.items[function->function].name);
		json_integer(json, "self", change_of(&function->self));
		json_integer(json, "total", change_of(&function->total));
		json_number(json, "error", round(margin_of(function->self.variance)));
		json_boolean(json, "significant", !diff_within_noise(&function->self));
		json_string(json, "file", line && *line->file ? line->file : NULL);
		json_number(json, "line", line && line->line ? (double)line->line : NAN);
		for (enum diff_side side = 0; side < SIDE_COUNT; side++) {
			json_begin_object(json, diff_side_name(side));
			json_integer(json, "self", function->self.values[side]);
			json_integer(json, "total", function->total.values[side]);
			if (comparison->metric == METRIC_CPU)
				json_number(json, "share",
					    share_of(comparison, &function->self, side));
			json_end_object(json);
		}
		json_end_object(json);
	}
	json_end_array(json);
}

static void write_stacks(struct json_writer *json, const struct diff *diff,
			 const struct comparison *comparison, size_t rows)
{
	CLEANUP(drop_vec) name_list names = { 0 };
	json_begin_array(json, "stacks");
	for (size_t i = 0; i < MIN(comparison->blamed_stacks.count, rows); i++) {
		const struct diff_stack *row = &comparison->blamed_stacks.items[i];
		if (!change_of(&row->amount))
			break;
		json_begin_row(json, NULL);
		json_integer(json, "change", change_of(&row->amount));
		json_integer(json, "old", row->amount.values[SIDE_OLD]);
		json_integer(json, "new", row->amount.values[SIDE_NEW]);
		json_number(json, "error", round(margin_of(row->amount.variance)));
		json_begin_array(json, "frames");
		for (list_names(&names, &diff->merged, row->stack); names.count;)
			json_string(json, NULL, VEC_POP(&names));
		json_end_array(json);
		json_end_object(json);
	}
	json_end_array(json);
}

static void write_quality(struct json_writer *json, const struct selection *selections,
			  size_t count)
{
	struct selection_quality sum = { 0 };
	for (size_t i = 0; i < count; i++) {
		sum.samples += selections[i].quality.samples;
		sum.complete_stacks += selections[i].quality.complete_stacks;
		sum.lost += selections[i].quality.lost;
	}
	json_begin_row(json, "quality");
	json_integer(json, "samples", (int64_t)sum.samples);
	json_integer(json, "complete_stacks", (int64_t)sum.complete_stacks);
	json_integer(json, "lost", (int64_t)sum.lost);
	json_end_object(json);
}

static void write_processes(struct json_writer *json, const struct comparison *comparison)
{
	json_begin_array(json, "processes");
	for (enum diff_side side = 0; side < SIDE_COUNT; side++) {
		const struct selection *selection = &comparison->selections[side];
		for (size_t i = 0; i < selection->profile->processes.count; i++) {
			if (!selection->process_selected[i])
				continue;
			json_begin_row(json, NULL);
			json_integer(json, "pid", selection->profile->processes.items[i].pid);
			json_string(json, "name", selection->profile->processes.items[i].name);
			json_string(json, "recording", diff_side_name(side));
			json_end_object(json);
		}
	}
	json_end_array(json);
}

static void write_comparison(struct json_writer *json, const struct diff *diff,
			     const struct comparison *comparison, size_t top)
{
	const struct diff_amount *total = &comparison->total;
	int64_t old = total->values[SIDE_OLD];
	json_string(json, "metric", metric_info(comparison->metric)->name);
	json_string(json, "unit", diff_unit_name(comparison->unit));
	json_string(json, "heap", comparison->selections[SIDE_NEW].heap);
	json_integer(json, "total", change_of(total));
	json_number(json, "percent", old > 0 ? 100 * (double)change_of(total) / (double)old : NAN);
	json_number(json, "error", round(margin_of(total->variance)));
	json_boolean(json, "significant", !diff_within_noise(total));
	write_quality(json, comparison->selections, SIDE_COUNT);
	for (enum diff_side side = 0; side < SIDE_COUNT; side++) {
		const struct profile *profile = diff->profiles[side];
		json_begin_object(json, diff_side_name(side));
		json_string(json, "file", profile->path);
		json_integer(json, "total", total->values[side]);
		json_number(json, "duration_seconds", (double)profile->duration_ns / NS_PER_S);
		write_quality(json, &comparison->selections[side], 1);
		json_end_object(json);
	}
	if (!top && diff->is_overview)
		top = OVERVIEW_ROWS;
	write_functions(json, diff, comparison, top ?: SIZE_MAX);
	write_stacks(json, diff, comparison, top ?: STACK_ROWS);
	write_processes(json, comparison);
}

void diff_write_json(const struct diff *diff, const struct report_view *view, FILE *out)
{
	struct json_writer json = { .out = out };
	json_begin_object(&json, NULL);
	if (diff->is_overview) {
		json_begin_object(&json, "metrics");
		VEC_EACH(comparison, &diff->comparisons) {
			json_begin_object(&json, metric_info(comparison->metric)->name);
			write_comparison(&json, diff, comparison, view->top);
			json_end_object(&json);
		}
		json_end_object(&json);
	} else {
		write_comparison(&json, diff, diff_main_comparison(diff), view->top);
	}
	CLEANUP(remarks_deinit) struct remarks remarks = diff_remarks(diff);
	remarks_write_json(&json, &remarks);
	json_end_object(&json);
}
