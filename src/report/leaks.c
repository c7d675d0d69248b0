// A window of time is divided into three parts, and memory must rise in each at a fair share of its
// mean rate. A cache that filled and stayed level fails in the last part, and a single step in two.
#include "report/leaks.h"

#include "base/clock.h"
#include "base/map.h"
#include "report/tables.h"

#include <math.h>
#include <string.h>

#define MIN_SPAN_NS (500 * NS_PER_MS)
#define MIN_SHARE_OF_MEAN_RATE 0.25
#define MIN_STANDARD_ERRORS 3
#define MIN_RISE_BYTES 1024
#define MIN_GROWTH_OF_BUFFER 1.4
// A program that ran for this long is judged by the time before it cleaned up and exited. A
// shorter one that builds something and frees it is merely doing its job.
#define MIN_SERVICE_NS (10 * NS_PER_S)
#define LEAST_SHARE_OF_RECORDING 4 // Shorter ones must live for one part in this many of it.
#define CLEAN_UP_SHARE 10	   // The last of this many parts of its life.

enum {
	POINTS = 4
};

struct window_shape {
	double points[POINTS]; // In the heap's life.
	bool is_for_buffers;
};

// They leave start-up out. The second finds a leak that began late, and the third a vector that
// doubles, and so rises ever more seldom.
static const struct window_shape shapes[] = {
	{ { 0.25, 0.5, 0.75, 1 }, false },
	{ { 0.625, 0.75, 0.875, 1 }, false },
	{ { 0.1, 0.22, 0.47, 1 }, true },
};

struct window {
	uint32_t limit[POINTS]; // Snapshots with a lower index lie at or before the point.
	uint64_t time_ns[POINTS];
	bool is_for_buffers;
};

// The part of a heap's life that is judged.
struct life {
	uint64_t start_ns, end_ns;
	int64_t last_bytes;
	bool cleaned_up; // After end_ns.
};

struct series {
	uint32_t heap, key;
	int64_t bytes[POINTS];
	int64_t blocks;	     // At the last point.
	int64_t final_bytes; // At the last snapshot.
	double variance;     // Of the last point.
	uint32_t stack;	     // For a line, the one of its stacks that rose most.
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
	struct life *lives; // By heap.
	struct map accused; // By heap and line.
	struct leak_suspects suspects;
};

static struct life *find_lives(const struct selection *live)
{
	const struct profile *profile = live->profile;
	struct life *lives = xcalloc(profile->heaps.count, sizeof(*lives));
	VEC_EACH(snapshot, &profile->snapshots) {
		const struct profile_heap *heap = &profile->heaps.items[snapshot->heap];
		const struct profile_process *process = &profile->processes.items[heap->process];
		struct life *life = &lives[snapshot->heap];
		if (snapshot->time_ns > live->to_ns || !selection_has_heap(live, heap))
			continue;
		uint64_t length_ns = process->end_ns - MIN(process->start_ns, process->end_ns);
		if (process->end != PROCESS_RUNNING && length_ns < MIN_SERVICE_NS &&
		    length_ns < profile->duration_ns / LEAST_SHARE_OF_RECORDING)
			continue;
		life->start_ns = MAX(process->start_ns, live->from_ns);
		life->cleaned_up = process->end == PROCESS_EXITED && length_ns >= MIN_SERVICE_NS &&
				   life->end_ns >= process->end_ns - length_ns / CLEAN_UP_SHARE &&
				   snapshot->live_bytes < life->last_bytes - life->last_bytes / 4;
		if (!life->cleaned_up) {
			life->end_ns = snapshot->time_ns;
			life->last_bytes = snapshot->live_bytes;
		}
	}
	return lives;
}

static struct window *place_windows(const struct finder *finder, const struct window_shape *shape)
{
	const struct profile *profile = finder->live->profile;
	struct window *windows = xcalloc(profile->heaps.count, sizeof(*windows));
	for (uint32_t i = 0; i < profile->snapshots.count; i++) {
		const struct profile_snapshot *snapshot = &profile->snapshots.items[i];
		const struct life *life = &finder->lives[snapshot->heap];
		struct window *window = &windows[snapshot->heap];
		window->is_for_buffers = shape->is_for_buffers;
		for (int point = 0; point < POINTS && life->end_ns >= life->start_ns + MIN_SPAN_NS;
		     point++) {
			double left_ns = (1 - shape->points[point]) *
					 (double)(life->end_ns - life->start_ns);
			if (snapshot->time_ns <= life->end_ns - (uint64_t)left_ns) {
				window->limit[point] = i + 1;
				window->time_ns[point] = snapshot->time_ns;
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
	if (window->is_for_buffers && (series->blocks > 1 || series->bytes[0] <= 0))
		return 0;
	double span_ns = (double)(window->time_ns[POINTS - 1] - window->time_ns[0]);
	for (int point = 1; point < POINTS; point++) {
		double part = (double)(series->bytes[point] - series->bytes[point - 1]);
		double part_ns = (double)(window->time_ns[point] - window->time_ns[point - 1]);
		double least =
			window->is_for_buffers
				? (MIN_GROWTH_OF_BUFFER - 1) * (double)series->bytes[point - 1]
				: MIN_SHARE_OF_MEAN_RATE * rise / span_ns * part_ns;
		if (part <= 0 || part_ns <= 0 || part < least)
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
	CLEANUP(drop_free) struct history {
		int64_t bytes[POINTS], blocks;
	} *histories = xcalloc(profile->sites.count, sizeof(*histories));
	VEC_EACH(change, &profile->changes) {
		const struct window *window =
			&windows[profile->snapshots.items[change->snapshot].heap];
		struct history *history = &histories[change->site];
		for (int point = POINTS; point-- && change->snapshot < window->limit[point];)
			history->bytes[point] += change->rise.allocated - change->rise.freed;
		if (change->snapshot < window->limit[POINTS - 1])
			history->blocks += change->rise.alloc_count - change->rise.free_count;
	}
	static const struct history nothing;
	for (size_t i = 0; i < profile->sites.count; i++) {
		const struct profile_site *site = &profile->sites.items[i];
		if (!memcmp(&histories[i], &nothing, sizeof(nothing)) ||
		    !finder->filter.thread[site->thread] || !finder->filter.stack[site->stack])
			continue;
		struct series *series = find_series(set, site->heap, site->stack);
		for (int point = 0; point < POINTS; point++)
			series->bytes[point] += histories[i].bytes[point];
		series->final_bytes += site->total.allocated - site->total.freed;
		series->blocks += histories[i].blocks;
		series->variance += fmax((double)histories[i].bytes[POINTS - 1], 0) *
				    site_variance(profile, site, UNIT_BYTES);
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
	line->final_bytes += stack->final_bytes;
	line->blocks += stack->blocks;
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
		int64_t bytes = line->bytes[POINTS - 1];
		bool freed = finder->lives[line->heap].cleaned_up && line->final_bytes < bytes / 2;
		VEC_PUSH(&finder->suspects,
			 (struct leak_suspect){ line->heap, line->stack, bytes, rate, freed });
	}
}

// A line's stacks are tried together, since an interpreter spreads one leak over many, and each
// alone, since a helper may serve both a leak and something far larger.
static void search_window(struct finder *finder, const struct window_shape *shape)
{
	CLEANUP(drop_free) struct window *windows = place_windows(finder, shape);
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
	finder.lives = find_lives(live);
	for (size_t i = 0; i < ARRAY_SIZE(shapes); i++)
		search_window(&finder, &shapes[i]);
	free(finder.lives);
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
