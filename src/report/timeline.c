#include "report/timeline.h"

#include <string.h>

struct step {
	uint64_t time_ns;
	size_t order;
	uint32_t heap;
	int64_t live_bytes;
};

static int compare_steps(const void *left, const void *right)
{
	const struct step *a = left, *b = right;
	return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns)
					: COMPARE(a->order, b->order);
}

static size_t slice_of(const struct profile *profile, uint64_t time_ns, size_t count)
{
	return (size_t)((__uint128_t)time_ns * count / (profile->duration_ns + 1));
}

void timeline_of_heap(const struct selection *selection, int64_t *slices, size_t count)
{
	const struct profile *profile = selection->profile;
	CLEANUP(drop_vec) VEC(struct step) steps = { 0 };
	VEC_EACH(level, &profile->levels) {
		if (selection_has_heap(selection, &profile->heaps.items[level->heap]))
			VEC_PUSH(&steps, (struct step){ level->time_ns, steps.count, level->heap,
							level->live_bytes });
	}
	memset(slices, 0, count * sizeof(*slices));
	for (uint32_t i = 0; i < profile->heaps.count; i++) {
		const struct profile_heap *heap = &profile->heaps.items[i];
		const struct profile_process *process = &profile->processes.items[heap->process];
		if (!selection_has_heap(selection, heap))
			continue;
		int64_t *at_peak = &slices[slice_of(profile, heap->peak_ns, count)];
		*at_peak = MAX(*at_peak, heap->peak_bytes);
		if (process->end != PROCESS_RUNNING)
			VEC_PUSH(&steps, (struct step){ process->end_ns, steps.count, i, 0 });
	}
	VEC_SORT(&steps, compare_steps);

	CLEANUP(drop_free) int64_t *sizes = xcalloc(profile->heaps.count, sizeof(*sizes));
	__int128_t sum = 0;
	size_t next = 0;
	for (size_t slice = 0; slice < count; slice++) {
		__int128_t highest = MAX(sum, slices[slice]);
		for (; next < steps.count &&
		       slice_of(profile, steps.items[next].time_ns, count) == slice;
		     next++) {
			const struct step *step = &steps.items[next];
			sum += (__int128_t)step->live_bytes - sizes[step->heap];
			sizes[step->heap] = step->live_bytes;
			highest = MAX(highest, sum);
		}
		slices[slice] = (int64_t)MIN(highest, INT64_MAX);
	}
}
