// Keeps the memory for a long recording bounded by merging neighbours in time. Totals, peaks, named
// snapshots and the moments that the query asks about stay exact.
#include "report/loader.h"
#include "report/query.h"

#define FINEST_SLICES 1024
#define COARSEST_SLICES 32

struct slicing {
	uint64_t first_ns, width_ns;
	VEC(uint64_t) edges; // Moments that no slice may span.
};

static void add_edges(struct slicing *slicing, const struct profile *profile,
		      const struct moment *moment)
{
	if (!moment->given)
		return;
	if (moment->is_time)
		VEC_PUSH(&slicing->edges, slicing->first_ns + moment->time_ns);
	for (size_t i = profile->snapshots.count; i--;) {
		const struct profile_snapshot *snapshot = &profile->snapshots.items[i];
		if (snapshot->name && !strcmp(snapshot->name, moment->name)) {
			VEC_PUSH(&slicing->edges, snapshot->time_ns);
			return;
		}
	}
}

static uint64_t slice_of(const struct slicing *slicing, uint64_t time_ns)
{
	uint64_t slice = (MAX(time_ns, slicing->first_ns) - slicing->first_ns) / slicing->width_ns;
	VEC_EACH(edge, &slicing->edges)
		slice += time_ns > *edge;
	return slice;
}

// Returns, for each old snapshot, the new index of the last of its heap in its slice.
static uint32_t *merge_snapshots(struct loader *loader, const struct slicing *slicing)
{
	struct profile *profile = loader->profile;
	struct profile_snapshot *snapshots = profile->snapshots.items;
	size_t count = profile->snapshots.count;
	uint32_t *target = xcalloc(count, sizeof(*target));
	CLEANUP(drop_free) uint32_t *later = xcalloc(profile->heaps.count, sizeof(*later));
	for (size_t i = count; i--;) {
		uint32_t *kept = &later[snapshots[i].heap];
		if (!*kept || snapshots[i].name ||
		    slice_of(slicing, snapshots[i].time_ns) !=
			    slice_of(slicing, snapshots[*kept].time_ns))
			*kept = i;
		target[i] = *kept;
	}
	CLEANUP(drop_free) uint32_t *moved_to = xcalloc(count, sizeof(*moved_to));
	profile->snapshots.count = 0;
	for (size_t i = 0; i < count; i++) {
		if (target[i] != i)
			continue;
		moved_to[i] = profile->snapshots.count++;
		snapshots[moved_to[i]] = snapshots[i];
		loader->heap_states.items[snapshots[i].heap].last_snapshot = moved_to[i];
	}
	for (size_t i = 0; i < count; i++)
		target[i] = moved_to[target[i]];
	return target;
}

static size_t merge_changes(struct loader *loader, const struct slicing *slicing)
{
	struct profile *profile = loader->profile;
	CLEANUP(drop_free) uint32_t *target = merge_snapshots(loader, slicing);
	CLEANUP(drop_free) size_t *latest = xcalloc(profile->sites.count, sizeof(*latest));
	struct profile_change *changes = profile->changes.items;
	size_t kept = 0;
	for (size_t i = 0; i < profile->changes.count; i++) {
		struct profile_change change = changes[i];
		change.snapshot = target[change.snapshot];
		size_t after = latest[change.site];
		if (after && changes[after - 1].snapshot == change.snapshot) {
			heap_counts_add(&changes[after - 1].rise, &change.rise);
		} else {
			changes[kept++] = change;
			latest[change.site] = kept;
		}
	}
	return profile->changes.count = kept;
}

static size_t merge_samples(struct loader *loader, const struct slicing *slicing)
{
	struct profile *profile = loader->profile;
	struct profile_cpu_sample *samples = profile->cpu_samples.items;
	CLEANUP(map_deinit) struct map latest = { 0 };
	size_t kept = 0;
	for (size_t i = 0; i < profile->cpu_samples.count; i++) {
		struct profile_cpu_sample sample = samples[i];
		struct map_entry *entry =
			map_insert(&latest, (uint64_t)sample.thread << 32 | sample.stack);
		struct profile_cpu_sample *into = entry->value ? &samples[entry->value - 1] : NULL;
		if (into && slice_of(slicing, into->time_ns) == slice_of(slicing, sample.time_ns) &&
		    into->weight <= UINT32_MAX - sample.weight) {
			into->count += sample.count;
			into->weight += sample.weight;
			into->events += sample.events;
		} else {
			samples[kept++] = sample;
			entry->value = kept;
		}
	}
	return profile->cpu_samples.count = kept;
}

// Leaves at least half of the limit free, raising it if need be, so that the work stays linear.
static void merge(struct loader *loader, size_t *limit,
		  size_t (*merge_once)(struct loader *, const struct slicing *))
{
	struct slicing slicing = { .first_ns = loader->first_ns };
	const struct query *query = loader->options->query;
	if (query) {
		add_edges(&slicing, loader->profile, &query->at);
		add_edges(&slicing, loader->profile, &query->from);
		add_edges(&slicing, loader->profile, &query->to);
	}
	size_t count = *limit;
	for (uint64_t slices = FINEST_SLICES; slices >= COARSEST_SLICES && count > *limit / 2;
	     slices /= 2) {
		// Widths are powers of two, so that later slices never split earlier ones.
		slicing.width_ns = 1;
		while (slicing.width_ns < (loader->last_ns - loader->first_ns) / slices)
			slicing.width_ns *= 2;
		count = merge_once(loader, &slicing);
	}
	if (count > *limit / 2) {
		stack_reader_spend(&loader->stacks, *limit);
		*limit *= 2;
	}
	loader->profile->history_merged = true;
	VEC_FREE(&slicing.edges);
}

void load_history_bound_changes(struct loader *loader)
{
	if (UNLIKELY(loader->profile->changes.count > loader->change_limit))
		merge(loader, &loader->change_limit, merge_changes);
}

void load_history_bound_samples(struct loader *loader)
{
	if (UNLIKELY(loader->profile->cpu_samples.count > loader->sample_limit))
		merge(loader, &loader->sample_limit, merge_samples);
}
