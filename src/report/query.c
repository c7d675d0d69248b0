#include "report/query.h"

#include "base/buf.h"
#include "base/intern.h"
#include "base/units.h"

#include <math.h>

#define MAX_NAMES_IN_HINT 8
// What heapprofd's configs usually ask for; early versions did not write their interval.
#define USUAL_INTERVAL 4096

// A moment in a profile. A snapshot's name may stand for another time in each heap.
struct cut {
	uint64_t time_ns;
	const char *name; // NULL for a plain time.
	bool takes_first; // Of several snapshots with the name.
};

static void list_name(struct interner *seen, struct buf *list, const char *name)
{
	bool added;
	intern(seen, name, strlen(name), &added);
	if (added && seen->entries.count <= MAX_NAMES_IN_HINT)
		buf_printf(list, "%s%s", list->size ? ", " : "", name);
}

static struct error *refuse_moment(const struct profile *profile, const char *name)
{
	CLEANUP(interner_deinit) struct interner seen = { 0 };
	CLEANUP(buf_deinit) struct buf names = { 0 };
	VEC_EACH(snapshot, &profile->snapshots) {
		if (snapshot->name)
			list_name(&seen, &names, snapshot->name);
	}
	struct error *err = error_create("'%s' is neither a time nor the name of a snapshot", name);
	error_hint(err, "write a time like 30 (seconds), 500ms, 2m or 1h");
	return names.size ? error_hint(err, "named snapshots: %s", buf_text(&names)) : err;
}

static struct error *find_cut(const struct profile *profile, const struct moment *moment,
			      struct cut *cut)
{
	if (!moment->given)
		return NULL;
	VEC_EACH(snapshot, &profile->snapshots) {
		if (!snapshot->name || !moment->name || strcmp(snapshot->name, moment->name) != 0)
			continue;
		if (!cut->name || (snapshot->time_ns < cut->time_ns) == cut->takes_first)
			cut->time_ns = snapshot->time_ns;
		cut->name = moment->name;
	}
	if (!cut->name && !moment->is_time)
		return refuse_moment(profile, moment->name);
	if (!cut->name)
		cut->time_ns = moment->time_ns;
	return NULL;
}

// By heap: its snapshots with an index below this lie at or before the cut.
static uint32_t *snapshot_limits(const struct profile *profile, const struct cut *cut)
{
	uint32_t *limits = xcalloc(profile->heaps.count, sizeof(*limits));
	CLEANUP(drop_free) bool *by_name = xcalloc(profile->heaps.count, sizeof(*by_name));
	for (uint32_t i = 0; i < profile->snapshots.count; i++) {
		const struct profile_snapshot *snapshot = &profile->snapshots.items[i];
		bool is_named = cut->name && snapshot->name && !strcmp(snapshot->name, cut->name);
		if (by_name[snapshot->heap] ? is_named && !cut->takes_first
					    : is_named || snapshot->time_ns <= cut->time_ns)
			limits[snapshot->heap] = i + 1;
		by_name[snapshot->heap] |= is_named;
	}
	return limits;
}

static struct error *choose_heap(const struct profile *profile, const char *wanted,
				 const char **ret)
{
	*ret = wanted && strcmp(wanted, "malloc") != 0 ? wanted : PROFILE_DEFAULT_HEAP;
	CLEANUP(interner_deinit) struct interner seen = { 0 };
	CLEANUP(buf_deinit) struct buf names = { 0 };
	VEC_EACH(heap, &profile->heaps) {
		if (!strcmp(heap->name, *ret))
			return NULL;
		list_name(&seen, &names, heap->name);
	}
	// A program need not map anything, so that heap may be empty without being misspelt.
	if (!profile->heaps.count || !strcmp(*ret, "mmap"))
		return NULL;
	if (wanted)
		return error_hint(error_create("%s has no heap '%s'", profile->path, wanted),
				  "its heaps are %s", buf_text(&names));
	*ret = profile->heaps.items[0].name;
	return NULL;
}

// Each sample stands for k blocks, so a figure of N blocks has the variance N (k - 1).
double site_variance(const struct profile *profile, const struct profile_site *site,
		     enum metric_unit unit)
{
	const struct profile_heap *heap = &profile->heaps.items[site->heap];
	if (heap->interval == 1 || !site->samples || site->total.alloc_count <= 0)
		return 0;
	double mean_size = (double)site->total.allocated / (double)site->total.alloc_count;
	if (heap->basic) {
		double interval = heap->interval ? (double)heap->interval : USUAL_INTERVAL;
		return unit == UNIT_BYTES && mean_size < 2 * interval ? interval : 0;
	}
	double others = fmax((double)site->total.alloc_count / (double)site->samples - 1, 0);
	return unit == UNIT_BYTES ? mean_size * others : others;
}

static void select_stack(struct selection *selection, struct selected_stack stack)
{
	selection->total += stack.value;
	selection->total_blocks += stack.blocks;
	selection->total_events += stack.events;
	selection->variance += stack.variance;
	if (stack.value)
		VEC_PUSH(&selection->stacks, stack);
}

static void select_site(struct selection *selection, uint32_t index, const struct heap_counts *from,
			const struct heap_counts *to)
{
	const struct profile_site *site = &selection->profile->sites.items[index];
	int64_t bytes = to->allocated - to->freed, blocks = to->alloc_count - to->free_count;
	int64_t replaced = 0; // Freed and allocated anew: sampled twice, though it is no growth.
	switch (selection->metric) {
	case METRIC_PEAK:
		bytes = site->peak_bytes;
		blocks = site->peak_count;
		break;
	case METRIC_GROWTH:
		replaced = MIN(MIN(bytes, from->allocated - from->freed), to->freed - from->freed);
		bytes -= from->allocated - from->freed;
		blocks -= from->alloc_count - from->free_count;
		break;
	case METRIC_ALLOCATED:
	case METRIC_ALLOC_COUNT:
		bytes = to->allocated - from->allocated;
		blocks = to->alloc_count - from->alloc_count;
		break;
	case METRIC_TEMPORARY:
	case METRIC_TEMPORARY_COUNT:
		bytes = to->temporary - from->temporary;
		blocks = to->temporary_count - from->temporary_count;
		break;
	default:
		break;
	}
	enum metric_unit unit = metric_info(selection->metric)->unit;
	int64_t value = unit == UNIT_BYTES ? bytes : blocks;
	if (selection->metric != METRIC_GROWTH)
		value = MAX(value, 0);
	double sampled = fabs((double)value) + 2 * fmax((double)replaced, 0);
	select_stack(selection,
		     (struct selected_stack){
			     .thread = site->thread,
			     .stack = site->stack,
			     .site = index,
			     .value = value,
			     .blocks = blocks,
			     .variance = sampled * site_variance(selection->profile, site, unit) });
	selection->matched = true;
	selection->quality.samples += site->samples;
	selection->quality.complete_stacks += site->samples - site->incomplete_samples;
}

// A process has one peak, whichever of the programs that it ran reached it.
static void keep_highest_of_each_exec_chain(const struct profile *profile, bool *wanted)
{
	CLEANUP(drop_free) uint32_t *heap_of = xcalloc(profile->processes.count, sizeof(*heap_of));
	CLEANUP(drop_free) bool *has_next = xcalloc(profile->processes.count, sizeof(*has_next));
	for (uint32_t i = 0; i < profile->heaps.count; i++) {
		if (wanted[i])
			heap_of[profile->heaps.items[i].process] = i + 1;
	}
	VEC_EACH(process, &profile->processes) {
		if (process->previous != PROFILE_NONE)
			has_next[process->previous] = true;
	}
	for (uint32_t last = 0; last < profile->processes.count; last++) {
		uint32_t best = 0;
		for (uint32_t at = last; !has_next[last] && at != PROFILE_NONE;
		     at = profile->processes.items[at].previous) {
			uint32_t heap = heap_of[at];
			if (!heap)
				continue;
			wanted[heap - 1] = false;
			if (!best || profile->heaps.items[heap - 1].peak_bytes >
					     profile->heaps.items[best - 1].peak_bytes)
				best = heap;
		}
		if (best)
			wanted[best - 1] = true;
	}
}

// Returns, by heap, whether it is selected.
static bool *select_heaps(struct selection *selection, const struct query_filter *filter)
{
	const struct profile *profile = selection->profile;
	CLEANUP(drop_free) bool *has_thread = xcalloc(profile->processes.count, sizeof(bool));
	for (size_t i = 0; i < profile->threads.count; i++)
		has_thread[profile->threads.items[i].process] |= filter->thread[i];
	bool *wanted = xcalloc(profile->heaps.count, sizeof(*wanted));
	for (size_t i = 0; i < profile->heaps.count; i++) {
		const struct profile_heap *heap = &profile->heaps.items[i];
		wanted[i] = filter->process[heap->process] &&
			    !strcmp(heap->name, selection->heap) &&
			    (!selection->query->threads.count || has_thread[heap->process]);
		selection->quality.lost += wanted[i] ? heap->lost : 0;
	}
	if (selection->metric == METRIC_PEAK)
		keep_highest_of_each_exec_chain(profile, wanted);
	for (size_t i = 0; i < profile->heaps.count; i++)
		selection->process_selected[profile->heaps.items[i].process] |= wanted[i];
	return wanted;
}

// Returns the counts of each site at a cut, and the time of the latest snapshot that went in.
static struct heap_counts *counts_at(const struct profile *profile, const bool *wanted,
				     const struct cut *cut, uint64_t *ret_ns)
{
	CLEANUP(drop_free) uint32_t *limits = snapshot_limits(profile, cut);
	struct heap_counts *counts = xcalloc(profile->sites.count, sizeof(*counts));
	VEC_EACH(change, &profile->changes) {
		if (change->snapshot < limits[profile->snapshots.items[change->snapshot].heap])
			heap_counts_add(&counts[change->site], &change->rise);
	}
	*ret_ns = 0;
	for (size_t heap = 0; heap < profile->heaps.count; heap++) {
		if (wanted[heap] && limits[heap])
			*ret_ns = MAX(*ret_ns, profile->snapshots.items[limits[heap] - 1].time_ns);
	}
	return counts;
}

static bool has_snapshot(const struct profile *profile, const bool *wanted, const struct cut *after,
			 const struct cut *by)
{
	CLEANUP(drop_free) uint32_t *firsts = after ? snapshot_limits(profile, after) : NULL;
	CLEANUP(drop_free) uint32_t *lasts = snapshot_limits(profile, by);
	for (size_t heap = 0; heap < profile->heaps.count; heap++) {
		if (wanted[heap] && lasts[heap] > (firsts ? firsts[heap] : 0))
			return true;
	}
	return false;
}

static void run_heap(struct selection *selection, const struct query_filter *filter,
		     const struct cut *from, const struct cut *to)
{
	static const struct heap_counts none;
	const struct profile *profile = selection->profile;
	CLEANUP(drop_free) bool *wanted = select_heaps(selection, filter);
	CLEANUP(drop_free) struct heap_counts *before = NULL;
	CLEANUP(drop_free) struct heap_counts *after = NULL;
	if (selection->query->from.given)
		before = counts_at(profile, wanted, from, &selection->from_ns);
	if (!selection->is_at_end)
		after = counts_at(profile, wanted, to, &selection->to_ns);
	selection->has_snapshot =
		has_snapshot(profile, wanted, selection->query->from.given ? from : NULL, to);
	for (uint32_t i = 0; i < profile->sites.count; i++) {
		const struct profile_site *site = &profile->sites.items[i];
		if (wanted[site->heap] && filter->thread[site->thread] &&
		    filter->stack[site->stack])
			select_site(selection, i, before ? &before[i] : &none,
				    after ? &after[i] : &site->total);
	}
	if (selection->metric != METRIC_PEAK)
		return;
	int64_t highest = -1;
	for (size_t i = 0; i < profile->heaps.count; i++) {
		if (wanted[i] && profile->heaps.items[i].peak_bytes > highest) {
			highest = profile->heaps.items[i].peak_bytes;
			selection->to_ns = profile->heaps.items[i].peak_ns;
		}
	}
}

// Sampling an event such as page-faults at a frequency gives each sample a period of its own.
// Returns the samples that one event stands for, or 0 if samples weigh the same.
static double samples_per_event(const struct profile *profile)
{
	double samples = 0, events = 0;
	VEC_EACH(sample, &profile->cpu_samples) {
		if (profile->cpu.is_time || !sample->events)
			return 0;
		samples += sample->weight;
		events += (double)sample->events;
	}
	return events > 0 ? samples / events : 0;
}

static void run_cpu(struct selection *selection, const struct query_filter *filter)
{
	const struct profile *profile = selection->profile;
	CLEANUP(map_deinit) struct map rows = { 0 };
	CLEANUP(drop_vec) VEC(struct selected_stack) sums = { 0 };
	VEC_EACH(sample, &profile->cpu_samples) {
		if (!filter->thread[sample->thread])
			continue;
		selection->process_selected[profile->threads.items[sample->thread].process] = true;
		if (!filter->stack[sample->stack] || sample->time_ns > selection->to_ns ||
		    (selection->from_ns && sample->time_ns <= selection->from_ns))
			continue;
		struct map_entry *row =
			map_insert(&rows, (uint64_t)sample->thread << 32 | sample->stack);
		if (!row->value) {
			VEC_PUSH(&sums, (struct selected_stack){ .thread = sample->thread,
								 .stack = sample->stack,
								 .site = PROFILE_NONE });
			row->value = sums.count;
		}
		struct selected_stack *sum = &sums.items[row->value - 1];
		// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): each row has its sum.
		sum->value += sample->weight;
		sum->events += sample->events;
		sum->variance += (double)sample->weight * sample->weight / sample->count;
		selection->quality.samples += sample->count;
		if (!profile->stacks.items[sample->stack].cut)
			selection->quality.complete_stacks += sample->count;
	}
	double scale = samples_per_event(profile);
	VEC_EACH(sum, &sums) {
		// Rounding the running total keeps the whole equal to the number of samples.
		if (scale > 0)
			sum->value =
				llround((double)(selection->total_events + sum->events) * scale) -
				selection->total;
		select_stack(selection, *sum);
	}
	selection->matched = sums.count;
	selection->quality.lost = profile->cpu.lost;
	for (enum cpu_skip reason = 0; reason < CPU_SKIP_COUNT; reason++)
		selection->quality.lost +=
			reason == CPU_SKIP_OUT_OF_SCOPE ? 0 : profile->cpu.skipped[reason];
}

struct error *query_run_metric(const struct profile *profile, const struct query *query,
			       enum metric metric, struct selection *ret)
{
	*ret = (struct selection){ .profile = profile, .query = query, .metric = metric };
	struct cut from = { .takes_first = true }, to = { .time_ns = UINT64_MAX };
	struct error *err = find_cut(profile, &query->from, &from);
	if (!err)
		err = find_cut(profile, query->at.given ? &query->at : &query->to, &to);
	if (!err && from.time_ns > to.time_ns)
		err = error_create("the span starts at %s, after its end at %s",
				   format_duration(from.time_ns).text,
				   format_duration(to.time_ns).text);
	if (!err && metric != METRIC_CPU)
		err = choose_heap(profile, query->heap, &ret->heap);
	CLEANUP(query_filter_deinit) struct query_filter filter = { 0 };
	if (!err)
		err = query_filter_init(&filter, profile, query);
	if (err)
		return err;

	ret->is_at_end = !to.name && to.time_ns >= profile->duration_ns;
	ret->from_ns = from.time_ns;
	ret->to_ns = MIN(to.time_ns, profile->duration_ns);
	ret->process_selected = xcalloc(profile->processes.count, sizeof(bool));
	if (metric == METRIC_CPU)
		run_cpu(ret, &filter);
	else
		run_heap(ret, &filter, &from, &to);
	for (size_t i = 0; i < profile->processes.count; i++)
		ret->process_count += ret->process_selected[i];
	return NULL;
}

struct error *query_run(const struct profile *profile, const struct query *query,
			struct selection *ret)
{
	return query_run_metric(profile, query,
				query->metric ? query->metric : query_default_metric(profile), ret);
}

void selection_deinit(struct selection *selection)
{
	VEC_FREE(&selection->stacks);
	free(selection->process_selected);
	selection->process_selected = NULL;
}

bool selection_has_heap(const struct selection *selection, const struct profile_heap *heap)
{
	return selection->heap && selection->process_selected[heap->process] &&
	       !strcmp(heap->name, selection->heap);
}
