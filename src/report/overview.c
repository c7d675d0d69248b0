#include "report/overview.h"

#include "base/intern.h"

#include <stdio.h>
#include <string.h>

#define MAX_OTHER_HEAPS 16

static struct error *add_other_heap(struct overview *overview, const char *name)
{
	struct other_heap *heap = NEW(struct other_heap);
	VEC_PUSH(&overview->other_heaps, heap);
	heap->query = *overview->query;
	heap->query.heap = name;
	struct error *err =
		query_run_metric(overview->profile, &heap->query, METRIC_PEAK, &heap->peak);
	if (!err)
		err = query_run_metric(overview->profile, &heap->query, METRIC_LIVE, &heap->live);
	if (!err)
		heap->suspects = leaks_find(&heap->live);
	return err;
}

static struct error *add_other_heaps(struct overview *overview)
{
	CLEANUP(interner_deinit) struct interner seen = { 0 };
	intern_text(&seen, overview->live.heap);
	struct error *err = NULL;
	VEC_EACH(heap, &overview->profile->heaps) {
		bool added = false;
		if (!err && heap->peak_bytes > 0 && overview->live.process_selected[heap->process])
			intern(&seen, heap->name, strlen(heap->name), &added);
		if (added && overview->other_heaps.count < MAX_OTHER_HEAPS)
			err = add_other_heap(overview, heap->name);
	}
	return err;
}

struct error *overview_init(struct overview *overview, const struct profile *profile,
			    const struct query *query)
{
	*overview = (struct overview){ .profile = profile, .query = query };
	const struct {
		enum metric metric;
		struct selection *selection;
	} parts[] = {
		{ METRIC_PEAK, &overview->peak },
		{ METRIC_LIVE, &overview->live },
		{ METRIC_ALLOCATED, &overview->allocated },
		{ METRIC_TEMPORARY_COUNT, &overview->temporary },
		{ METRIC_CPU, &overview->cpu },
	};
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		struct error *err =
			query_run_metric(profile, query, parts[i].metric, parts[i].selection);
		if (err)
			return err;
	}
	overview->has_heap = overview->live.matched;
	overview->has_cpu = overview->cpu.matched;
	overview->suspects = leaks_find(&overview->live);

	remarks_add_file(&overview->remarks, profile);
	bool expects_heap = profile->wanted_heap || profile->heaps.count;
	bool expects_cpu = profile->wanted_cpu || profile->cpu.recorded;
	VEC_EACH(message, &profile->messages) {
		expects_heap |= !message->about_cpu;
		expects_cpu |= !message->about_heap;
	}
	if (expects_heap || !expects_cpu)
		remarks_add_selection(&overview->remarks, overview->peak.stacks.count
								  ? &overview->peak
								  : &overview->allocated);
	if (expects_cpu || !expects_heap)
		remarks_add_selection(&overview->remarks, &overview->cpu);
	return query->heap ? NULL : add_other_heaps(overview);
}

void overview_deinit(struct overview *overview)
{
	selection_deinit(&overview->peak);
	selection_deinit(&overview->live);
	selection_deinit(&overview->allocated);
	selection_deinit(&overview->temporary);
	selection_deinit(&overview->cpu);
	leaks_deinit(&overview->suspects);
	VEC_EACH(heap, &overview->other_heaps) {
		selection_deinit(&(*heap)->peak);
		selection_deinit(&(*heap)->live);
		leaks_deinit(&(*heap)->suspects);
		free(*heap);
	}
	VEC_FREE(&overview->other_heaps);
	remarks_deinit(&overview->remarks);
}

struct short_text selection_moment(const struct selection *selection)
{
	struct short_text out = { "at exit" };
	if (!selection->is_at_end) {
		snprintf(out.text, sizeof(out.text), "at %.20s",
			 format_duration(selection->to_ns).text);
		return out;
	}
	for (size_t i = 0; i < selection->profile->processes.count; i++) {
		if (selection->process_selected[i] &&
		    selection->profile->processes.items[i].end == PROCESS_RUNNING)
			return (struct short_text){ "at the end" };
	}
	return out;
}
