// A window of time is divided into three parts, and memory must rise in each at a fair share of its
// mean rate. A cache that filled and stayed level fails in the last part, and a single step in two.
#include "report/leaks.h"

#include "base/clock.h"
#include "base/map.h"
#include "report/tables.h"

#include <math.h>

#define MIN_SPAN_NS (500 * NS_PER_MS)
#define MIN_SHARE_OF_MEAN_RATE 0.25
#define MIN_STANDARD_ERRORS 3
#define MIN_RISE_BYTES 1024

enum {
	POINTS = 4
};

// Where each window starts in the heap's life. They leave start-up out, and the second one finds
// a leak that began late.
static const double window_starts[] = { 0.25, 0.625 };

struct window {
	uint32_t limit[POINTS]; // Snapshots with a lower index lie at or before the point.
	uint64_t time_ns[POINTS];
};

struct series {
	uint32_t heap, key;
	int64_t bytes[POINTS];
	double variance; // Of the last point.
	uint32_t stack;	 // For a line, the one of its stacks that rose most.
	int64_t largest_rise;
};

struct series_set {
	VEC(struct series) all;
	struct map places;
};

struct finder {
	const struct selection *live;
	struct query_filter filter;
	uint32_t *line_keys;
	struct map accused; // By heap and line.
	struct leak_suspects suspects;
};

static struct window *place_windows(const struct selection *live, double start)
{
	const struct profile *profile = live->profile;
	CLEANUP(drop_free) uint64_t *last_ns = xcalloc(profile->heaps.count, sizeof(*last_ns));
	VEC_EACH(snapshot, &profile->snapshots) {
		if (snapshot->time_ns <= live->to_ns)
			last_ns[snapshot->heap] = snapshot->time_ns;
	}
	struct window *windows = xcalloc(profile->heaps.count, sizeof(*windows));
	for (uint32_t i = 0; i < profile->snapshots.count; i++) {
		const struct profile_snapshot *snapshot = &profile->snapshots.items[i];
		uint32_t process = profile->heaps.items[snapshot->heap].process;
		uint64_t first_ns = MAX(profile->processes.items[process].start_ns, live->from_ns);
		uint64_t end_ns = last_ns[snapshot->heap];
		for (int point = 0; point < POINTS && end_ns >= first_ns + MIN_SPAN_NS; point++) {
			double left = (1 - start) * (POINTS - 1 - point) / (POINTS - 1);
			if (snapshot->time_ns <=
			    end_ns - (uint64_t)(left * (double)(end_ns - first_ns))) {
				windows[snapshot->heap].limit[point] = i + 1;
				windows[snapshot->heap].time_ns[point] = snapshot->time_ns;
			}
		}
	}
	return windows;
}

static int64_t rise_of(const struct series *series)
{
	return series->bytes[POINTS - 1] - series->bytes[0];
}

// Bytes each second if it keeps rising, otherwise 0.
static double leak_rate(const struct series *series, const struct window *window)
{
	double rise = (double)rise_of(series);
	if (rise < MIN_RISE_BYTES || rise < MIN_STANDARD_ERRORS * sqrt(series->variance))
		return 0;
	double span_ns = (double)(window->time_ns[POINTS - 1] - window->time_ns[0]);
	for (int point = 1; point < POINTS; point++) {
		double part = (double)(series->bytes[point] - series->bytes[point - 1]);
		double part_ns = (double)(window->time_ns[point] - window->time_ns[point - 1]);
		if (part <= 0 || part_ns <= 0 ||
		    part / part_ns < MIN_SHARE_OF_MEAN_RATE * rise / span_ns)
			return 0;
	}
	return rise / span_ns * NS_PER_S;
}

static struct series *find_series(struct series_set *set, uint32_t heap, uint32_t key)
{
	struct map_entry *entry = map_insert(&set->places, (uint64_t)heap << 32 | key);
	if (!entry->value) {
		VEC_PUSH(&set->all, (struct series){ .heap = heap, .key = key });
		entry->value = set->all.count;
	}
	return &set->all.items[entry->value - 1];
}

static void series_set_deinit(struct series_set *set)
{
	map_deinit(&set->places);
	VEC_FREE(&set->all);
}

// Keys are stacks. Sites that are empty by now count too: a buffer that grows changes its site.
static void follow_stacks(const struct finder *finder, const struct window *windows,
			  struct series_set *set)
{
	const struct profile *profile = finder->live->profile;
	VEC_EACH(selected, &finder->live->stacks) {
		uint32_t heap = profile->sites.items[selected->site].heap;
		if (windows[heap].limit[POINTS - 1])
			find_series(set, heap, selected->stack)->variance += selected->variance;
	}
	CLEANUP(drop_free) uint32_t *place = xcalloc(profile->sites.count, sizeof(*place));
	for (size_t i = 0; i < profile->sites.count; i++) {
		const struct profile_site *site = &profile->sites.items[i];
		const struct map_entry *entry =
			map_find(&set->places, (uint64_t)site->heap << 32 | site->stack);
		place[i] = entry && finder->filter.thread[site->thread] ? entry->value : 0;
	}
	VEC_EACH(change, &profile->changes) {
		if (!place[change->site])
			continue;
		struct series *series = &set->all.items[place[change->site] - 1];
		for (int point = POINTS;
		     point-- && change->snapshot < windows[series->heap].limit[point];)
			series->bytes[point] += change->rise.allocated - change->rise.freed;
	}
}

static void add_to_line(const struct finder *finder, struct series_set *lines,
			const struct series *stack)
{
	const struct profile *profile = finder->live->profile;
	uint32_t blamed = stack_blame(profile, stack->key);
	if (!blamed)
		return;
	struct series *line = find_series(lines, stack->heap,
					  finder->line_keys[profile->stacks.items[blamed].frame]);
	for (int point = 0; point < POINTS; point++)
		line->bytes[point] += stack->bytes[point];
	line->variance += stack->variance;
	if (!line->stack || rise_of(stack) > line->largest_rise) {
		line->stack = blamed;
		line->largest_rise = rise_of(stack);
	}
}

static void accuse(struct finder *finder, const struct series_set *lines,
		   const struct window *windows)
{
	VEC_EACH(line, &lines->all) {
		double rate = leak_rate(line, &windows[line->heap]);
		uint64_t key = (uint64_t)line->heap << 32 | line->key;
		if (rate <= 0 || map_find(&finder->accused, key))
			continue;
		map_insert(&finder->accused, key);
		VEC_PUSH(&finder->suspects, (struct leak_suspect){ line->heap, line->stack,
								   line->bytes[POINTS - 1], rate });
	}
}

// A line's stacks are tried together, since an interpreter spreads one leak over many, and each
// alone, since a helper may serve both a leak and something far larger.
static void search_window(struct finder *finder, double start)
{
	CLEANUP(drop_free) struct window *windows = place_windows(finder->live, start);
	CLEANUP(series_set_deinit) struct series_set stacks = { 0 };
	CLEANUP(series_set_deinit) struct series_set whole_lines = { 0 };
	CLEANUP(series_set_deinit) struct series_set rising_parts = { 0 };
	follow_stacks(finder, windows, &stacks);
	VEC_EACH(stack, &stacks.all) {
		add_to_line(finder, &whole_lines, stack);
		if (leak_rate(stack, &windows[stack->heap]) > 0)
			add_to_line(finder, &rising_parts, stack);
	}
	accuse(finder, &whole_lines, windows);
	accuse(finder, &rising_parts, windows);
}

static int compare_suspects(const void *left, const void *right)
{
	const struct leak_suspect *a = left, *b = right;
	int order = COMPARE(b->bytes_per_second, a->bytes_per_second);
	return order ? order : COMPARE(a->stack, b->stack);
}

struct leak_suspects leaks_find(const struct selection *live)
{
	struct finder finder = { .live = live };
	struct error *err = query_filter_init(&finder.filter, live->profile, live->query);
	if (err) {
		error_destroy(err);
		return finder.suspects;
	}
	finder.line_keys = profile_line_keys(live->profile);
	for (size_t i = 0; i < ARRAY_SIZE(window_starts); i++)
		search_window(&finder, window_starts[i]);
	VEC_SORT(&finder.suspects, compare_suspects);
	free(finder.line_keys);
	map_deinit(&finder.accused);
	query_filter_deinit(&finder.filter);
	return finder.suspects;
}

void leaks_deinit(struct leak_suspects *suspects)
{
	VEC_FREE(suspects);
}
