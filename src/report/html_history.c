#include "report/html_history.h"

#include "base/intern.h"

#include <math.h>

enum {
	FINEST_SLICES = 256,
	COARSEST_SLICES = 8,
	MAX_NAMED_SNAPSHOTS = 500,
	MAX_ROWS = 600000, // Slices are made coarser until there are fewer.
};

static int compare_times(const void *left, const void *right)
{
	return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static bool is_offered(const struct html_history *history, const struct profile_snapshot *snapshot)
{
	uint32_t process = history->profile->heaps.items[snapshot->heap].process;
	return snapshot->name && history->filter->process[process];
}

static void choose_moments(struct html_history *history, uint64_t from_ns, uint64_t to_ns)
{
	const struct profile *profile = history->profile;
	uint64_t duration = MAX(profile->duration_ns, 1);
	history->moments.count = 0;
	for (uint32_t i = 0; i <= history->slices; i++)
		VEC_PUSH(&history->moments,
			 (uint64_t)((__uint128_t)duration * i / history->slices));
	VEC_PUSH(&history->moments, MIN(from_ns, duration));
	VEC_PUSH(&history->moments, MIN(to_ns, duration));
	size_t named = 0;
	VEC_EACH(snapshot, &profile->snapshots) {
		if (is_offered(history, snapshot) && named++ < MAX_NAMED_SNAPSHOTS)
			VEC_PUSH(&history->moments, MIN(snapshot->time_ns, duration));
	}
	VEC_SORT(&history->moments, compare_times);
	size_t kept = 1;
	VEC_EACH(moment, &history->moments) {
		if (*moment != history->moments.items[kept - 1])
			history->moments.items[kept++] = *moment;
	}
	history->moments.count = kept;
}

// The first moment at or after the time. Moment 0 stands for the start, before anything happened.
static uint32_t moment_after(const struct html_history *history, uint64_t time_ns)
{
	uint32_t low = 1, high = (uint32_t)history->moments.count - 1;
	while (low < high) {
		uint32_t middle = low + (high - low) / 2;
		if (history->moments.items[middle] < time_ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void gather_changes(struct html_history *history)
{
	const struct profile *profile = history->profile;
	// Both are numbers plus one, by site.
	CLEANUP(drop_free) uint32_t *site_number = xcalloc(profile->sites.count, sizeof(uint32_t));
	CLEANUP(drop_free) size_t *last_row = xcalloc(profile->sites.count, sizeof(size_t));
	history->sites.count = history->changes.count = 0;
	for (uint32_t i = 0; i < profile->sites.count; i++) {
		const struct profile_site *site = &profile->sites.items[i];
		if (!history->filter->thread[site->thread] || !history->filter->stack[site->stack])
			continue;
		VEC_PUSH(&history->sites, i);
		site_number[i] = (uint32_t)history->sites.count;
	}
	VEC_EACH(change, &profile->changes) {
		if (!site_number[change->site])
			continue;
		uint32_t moment =
			moment_after(history, profile->snapshots.items[change->snapshot].time_ns);
		size_t *row = &last_row[change->site];
		if (!*row || history->changes.items[*row - 1].moment != moment) {
			VEC_PUSH(&history->changes,
				 (struct html_change){ .site = site_number[change->site] - 1,
						       .moment = moment });
			*row = history->changes.count;
		}
		heap_counts_add(&history->changes.items[*row - 1].rise, &change->rise);
	}
}

static void gather_samples(struct html_history *history)
{
	CLEANUP(interner_deinit) struct interner rows = { 0 };
	history->samples.count = 0;
	VEC_EACH(sample, &history->profile->cpu_samples) {
		if (!history->filter->thread[sample->thread] ||
		    !history->filter->stack[sample->stack])
			continue;
		const uint32_t key[] = { sample->thread, sample->stack,
					 moment_after(history, sample->time_ns) };
		uint32_t row = intern(&rows, key, sizeof(key), NULL);
		if (row == history->samples.count)
			VEC_PUSH(&history->samples, (struct html_samples){ .thread = key[0],
									   .stack = key[1],
									   .moment = key[2] });
		history->samples.items[row].weight += sample->weight;
		history->samples.items[row].events += sample->events;
	}
}

void html_history_init(struct html_history *history, const struct profile *profile,
		       const struct query_filter *filter, uint64_t from_ns, uint64_t to_ns)
{
	*history = (struct html_history){ .profile = profile, .filter = filter };
	for (history->slices = FINEST_SLICES;; history->slices /= 2) {
		choose_moments(history, from_ns, to_ns);
		gather_changes(history);
		gather_samples(history);
		if (history->changes.count + history->samples.count <= MAX_ROWS ||
		    history->slices == COARSEST_SLICES)
			return;
	}
}

void html_history_deinit(struct html_history *history)
{
	VEC_FREE(&history->moments);
	VEC_FREE(&history->sites);
	VEC_FREE(&history->changes);
	VEC_FREE(&history->samples);
}

bool *html_history_used_stacks(const struct html_history *history)
{
	bool *used = xcalloc(history->profile->stacks.count, sizeof(*used));
	VEC_EACH(site, &history->sites)
		used[history->profile->sites.items[*site].stack] = true;
	VEC_EACH(row, &history->samples)
		used[row->stack] = true;
	return used;
}

static void write_moments(const struct html_history *history, struct json_writer *json)
{
	HTML_COLUMN(json, "moments", &history->moments, *item);
	json_integer(json, "slices", history->slices);
	json_begin_array(json, "snapshots");
	size_t named = 0;
	VEC_EACH(snapshot, &history->profile->snapshots) {
		if (!is_offered(history, snapshot) || named++ >= MAX_NAMED_SNAPSHOTS)
			continue;
		json_begin_object(json, NULL);
		json_string(json, "name", snapshot->name);
		json_integer(json, "heap", snapshot->heap);
		json_integer(json, "time", (int64_t)snapshot->time_ns);
		json_end_object(json);
	}
	json_end_array(json);
}

static void write_sites(const struct html_history *history, struct json_writer *json,
			const uint32_t *stack_numbers)
{
	const struct profile *profile = history->profile;
	const struct profile_site *all = profile->sites.items;
	json_begin_object(json, "sites");
	HTML_COLUMN(json, "heap", &history->sites, all[*item].heap);
	HTML_COLUMN(json, "thread", &history->sites, all[*item].thread);
	HTML_COLUMN(json, "stack", &history->sites, stack_numbers[all[*item].stack]);
	HTML_COLUMN(json, "peakBytes", &history->sites, all[*item].peak_bytes);
	HTML_COLUMN(json, "peakBlocks", &history->sites, all[*item].peak_count);
	HTML_COLUMN(json, "minSize", &history->sites, MIN(all[*item].min_size, INT64_MAX));
	HTML_COLUMN(json, "maxSize", &history->sites, MIN(all[*item].max_size, INT64_MAX));
	HTML_COLUMN(json, "byteVariance", &history->sites,
		    fmin(site_variance(profile, &all[*item], UNIT_BYTES), INT32_MAX));
	HTML_COLUMN(json, "blockVariance", &history->sites,
		    fmin(round(site_variance(profile, &all[*item], UNIT_BLOCKS)), INT32_MAX));
	json_end_object(json);
}

static void write_changes(const struct html_history *history, struct json_writer *json)
{
	json_begin_object(json, "changes");
	HTML_COLUMN(json, "site", &history->changes, item->site);
	HTML_COLUMN(json, "moment", &history->changes, item->moment);
	HTML_COLUMN(json, "allocatedBytes", &history->changes, item->rise.allocated);
	HTML_COLUMN(json, "allocatedBlocks", &history->changes, item->rise.alloc_count);
	HTML_COLUMN(json, "freedBytes", &history->changes, item->rise.freed);
	HTML_COLUMN(json, "freedBlocks", &history->changes, item->rise.free_count);
	HTML_COLUMN(json, "temporaryBytes", &history->changes, item->rise.temporary);
	HTML_COLUMN(json, "temporaryBlocks", &history->changes, item->rise.temporary_count);
	json_end_object(json);
}

void html_history_write_heaps(const struct html_history *history, struct json_writer *json,
			      const uint32_t *stack_numbers)
{
	write_moments(history, json);
	write_sites(history, json, stack_numbers);
	write_changes(history, json);
}

void html_history_write_cpu(const struct html_history *history, struct json_writer *json,
			    const uint32_t *stack_numbers)
{
	json_begin_object(json, "rows");
	HTML_COLUMN(json, "thread", &history->samples, item->thread);
	HTML_COLUMN(json, "stack", &history->samples, stack_numbers[item->stack]);
	HTML_COLUMN(json, "moment", &history->samples, item->moment);
	HTML_COLUMN(json, "samples", &history->samples, item->weight);
	HTML_COLUMN(json, "events", &history->samples, item->events);
	json_end_object(json);
}
