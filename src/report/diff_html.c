// A diff as one interactive page, with a red and blue flame graph.
#include "report/diff.h"
#include "report/html_page.h"

#include <math.h>

static void write_heading(struct json_writer *json, const struct diff *diff)
{
	CLEANUP(drop_free)
	char *title = xasprintf("%s → %s", diff->profiles[SIDE_OLD]->path,
				diff->profiles[SIDE_NEW]->path);
	json_string(json, "title", title);
	json_begin_array(json, "facts");
	for (enum diff_side side = 0; side < SIDE_COUNT; side++) {
		const struct profile *profile = diff->profiles[side];
		CLEANUP(drop_free)
		char *fact = xasprintf("%s: %.200s%s%s", diff_side_name(side), profile->command,
				       *profile->command ? ", " : "",
				       format_duration(profile->duration_ns).text);
		json_string(json, NULL, fact);
	}
	const char *heap = diff->comparisons.items[0].selections[SIDE_NEW].heap;
	if (heap)
		json_string(json, NULL, heap);
	json_end_array(json);
}

static void write_comparison(struct json_writer *json, const struct comparison *comparison,
			     const uint32_t *stack_numbers)
{
	json_begin_object(json, NULL);
	json_string(json, "metric", metric_info(comparison->metric)->name);
	json_string(json, "title", metric_info(comparison->metric)->title);
	json_string(json, "unit", diff_unit_name(comparison->unit));
	remarks_write_json(json, &comparison->remarks);
	json_begin_object(json, "rows");
	HTML_COLUMN(json, "stack", &comparison->stacks, stack_numbers[item->stack]);
	HTML_COLUMN(json, "old", &comparison->stacks, item->amount.values[SIDE_OLD]);
	HTML_COLUMN(json, "new", &comparison->stacks, item->amount.values[SIDE_NEW]);
	HTML_COLUMN(json, "error", &comparison->stacks, fmin(sqrt(item->amount.variance), 0x1p62));
	json_end_object(json);
	json_end_object(json);
}

// The first metric that really changed.
static enum metric opening_metric(const struct diff *diff)
{
	VEC_EACH(comparison, &diff->comparisons) {
		if (!diff_within_noise(&comparison->total))
			return comparison->metric;
	}
	return diff->comparisons.items[0].metric;
}

void diff_write_html(const struct diff *diff, const struct report_view *view, FILE *out)
{
	(void)view;
	struct json_writer json = html_page_begin(out);
	write_heading(&json, diff);
	json_begin_object(&json, "view");
	json_string(&json, "metric", metric_info(opening_metric(diff))->name);
	json_end_object(&json);

	CLEANUP(drop_free) bool *used = xcalloc(diff->merged.stacks.count, sizeof(*used));
	VEC_EACH(comparison, &diff->comparisons) {
		VEC_EACH(row, &comparison->stacks)
			used[row->stack] = true;
	}
	CLEANUP(drop_free) uint32_t *stack_numbers = html_write_stacks(&json, &diff->merged, used);
	json_begin_array(&json, "comparisons");
	VEC_EACH(comparison, &diff->comparisons)
		write_comparison(&json, comparison, stack_numbers);
	json_end_array(&json);
	html_page_end(&json);
}
