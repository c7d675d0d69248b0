#include "report/html_levels.h"

#include "report/memory.h"

enum {
	CURVE_COLUMNS = 500
};

struct point {
	uint64_t time_ns;
	int64_t total;
	const uint64_t *parts; // Of resident memory.
};

typedef VEC(struct point) curve;

// Of the points in one column of the chart, keeps the highest and the last.
static void extend_curve(curve *points, const struct profile *profile, struct point point)
{
	uint64_t width = profile->duration_ns / CURVE_COLUMNS + 1;
	size_t count = points->count;
	if (count > 2 && points->items[count - 2].time_ns / width == point.time_ns / width) {
		if (points->items[count - 1].total > points->items[count - 2].total)
			points->items[count - 2] = points->items[count - 1];
		points->count--;
	}
	VEC_PUSH(points, point);
}

static void write_heap(struct json_writer *json, const struct profile_heap *heap, bool selected,
		       const curve *points)
{
	json_begin_object(json, NULL);
	json_string(json, "name", selected ? heap->name : "");
	json_integer(json, "process", heap->process);
	json_integer(json, "interval", (int64_t)MIN(heap->interval, INT64_MAX));
	json_integer(json, "peakBytes", heap->peak_bytes);
	json_integer(json, "peakTime", (int64_t)heap->peak_ns);
	HTML_COLUMN(json, "times", points, item->time_ns);
	json_begin_array(json, "parts");
	HTML_COLUMN(json, NULL, points, item->total);
	json_end_array(json);
	json_end_object(json);
}

static void write_heaps(struct json_writer *json, const struct profile *profile,
			const struct query_filter *filter)
{
	CLEANUP(drop_free) curve *curves = xcalloc(profile->heaps.count, sizeof(*curves));
	VEC_EACH(level, &profile->levels) {
		if (filter->process[profile->heaps.items[level->heap].process])
			extend_curve(&curves[level->heap], profile,
				     (struct point){ .time_ns = level->time_ns,
						     .total = level->live_bytes });
	}
	json_begin_array(json, "heaps");
	for (size_t i = 0; i < profile->heaps.count; i++) {
		const struct profile_heap *heap = &profile->heaps.items[i];
		write_heap(json, heap, filter->process[heap->process], &curves[i]);
		VEC_FREE(&curves[i]);
	}
	json_end_array(json);
}

static void write_resident_series(struct json_writer *json, const struct memory_account *account,
				  const curve *points)
{
	json_begin_object(json, NULL);
	json_integer(json, "process", account->reading.process);
	json_begin_object(json, "account");
	json_integer(json, "time", (int64_t)account->reading.time_ns);
	json_string(json, "verdict", account->verdict);
	json_begin_array(json, "parts");
	for (enum memory_part part = 0; part < MEMORY_PART_COUNT; part++)
		json_integer(json, NULL, (int64_t)account->reading.parts[part]);
	json_end_array(json);
	json_end_object(json);
	HTML_COLUMN(json, "times", points, item->time_ns);
	json_begin_array(json, "parts");
	for (enum memory_part part = 0; part < MEMORY_PART_COUNT; part++)
		HTML_COLUMN(json, NULL, points, item->parts[part]);
	json_end_array(json);
	json_end_object(json);
}

static void write_resident(struct json_writer *json, const struct profile *profile,
			   const struct query *query)
{
	CLEANUP(memory_accounts_deinit) memory_accounts accounts = { 0 };
	memory_accounts_init(&accounts, profile, query);
	if (!accounts.count)
		return;
	CLEANUP(drop_free) curve *curves = xcalloc(profile->processes.count, sizeof(*curves));
	VEC_EACH(reading, &profile->memory.readings)
		extend_curve(&curves[reading->process], profile,
			     (struct point){ reading->time_ns, (int64_t)reading->resident,
					     reading->parts });

	json_begin_object(json, "resident");
	json_begin_array(json, "parts");
	for (enum memory_part part = 0; part < MEMORY_PART_COUNT; part++)
		json_string(json, NULL, memory_part_info(part)->label);
	json_end_array(json);
	json_begin_array(json, "series");
	VEC_EACH(account, &accounts)
		write_resident_series(json, account, &curves[account->reading.process]);
	json_end_array(json);
	json_end_object(json);
	for (size_t i = 0; i < profile->processes.count; i++)
		VEC_FREE(&curves[i]);
}

void html_write_levels(struct json_writer *json, const struct profile *profile,
		       const struct query *query, const struct query_filter *filter)
{
	write_heaps(json, profile, filter);
	write_resident(json, profile, query);
}
