#include "report/diff.h"

#include "base/clock.h"
#include "report/tables.h"
#include "report/terminal.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

// Durations that differ by more than this share of the longer one are worth a warning.
#define DURATION_TOLERANCE 0.1

const char *diff_unit_name(enum diff_unit unit)
{
	static const char *const names[] = {
		[DIFF_BYTES] = "bytes",
		[DIFF_BLOCKS] = "blocks",
		[DIFF_NANOSECONDS] = "nanoseconds",
		[DIFF_EVENTS] = "events",
		[DIFF_SAMPLES] = "samples",
	};
	return names[unit];
}

struct short_text diff_figure(enum diff_unit unit, int64_t value)
{
	if (unit != DIFF_NANOSECONDS)
		return figure_of(unit == DIFF_BYTES ? UNIT_BYTES : UNIT_BLOCKS, value);
	struct short_text figure;
	double seconds = (double)value / (double)NS_PER_S;
	snprintf(figure.text, sizeof(figure.text), "%.*f s", fabs(seconds) < 100 ? 3 : 1, seconds);
	return figure;
}

struct short_text diff_signed_figure(enum diff_unit unit, int64_t change)
{
	struct short_text figure;
	snprintf(figure.text, sizeof(figure.text), "%s%.30s", change > 0 ? "+" : "",
		 diff_figure(unit, change).text);
	return figure;
}

double diff_noise(const struct diff_amount *amount)
{
	return 3 * sqrt(amount->variance);
}

bool diff_within_noise(const struct diff_amount *amount)
{
	return fabs((double)change_of(amount)) <= diff_noise(amount);
}

static bool knows_cpu_events(const struct selection *selection)
{
	const struct profile_cpu *cpu = &selection->profile->cpu;
	return selection->total_events || !selection->total || (cpu->is_time && cpu->frequency_hz);
}

// Turns samples into the time or the events that they stand for.
static void count_cpu_events(struct selection *selection)
{
	uint64_t frequency_hz = selection->profile->cpu.frequency_hz;
	VEC_EACH(item, &selection->stacks) {
		double each = selection->total_events ? (double)item->events / (double)item->value
						      : (double)NS_PER_S / (double)frequency_hz;
		item->value = selection->total_events
				      ? (int64_t)item->events
				      : (int64_t)fmin(each * (double)item->value, 0x1p40);
		item->variance *= each * each;
	}
	selection->total = 0;
	VEC_EACH(item, &selection->stacks)
		selection->total += item->value;
}

static struct error *choose_cpu_unit(struct comparison *comparison)
{
	struct selection *old = &comparison->selections[SIDE_OLD];
	struct selection *new = &comparison->selections[SIDE_NEW];
	const struct profile_cpu *old_cpu = &old->profile->cpu, *new_cpu = &new->profile->cpu;
	if (old_cpu->recorded && new_cpu->recorded && !(old_cpu->is_time && new_cpu->is_time) &&
	    strcmp(old_cpu->event, new_cpu->event) != 0)
		return error_hint(error_create("cannot compare %s in %s with %s in %s",
					       old_cpu->event, old->profile->path, new_cpu->event,
					       new->profile->path),
				  "record both with the same -e");
	if (!knows_cpu_events(old) || !knows_cpu_events(new)) {
		comparison->unit = DIFF_SAMPLES;
		remarks_add(&comparison->remarks, REMARK_WARNING, NULL,
			    "a recording does not say what its samples stand for, so their numbers "
			    "are compared");
		return NULL;
	}
	comparison->unit =
		(old_cpu->recorded ? old_cpu : new_cpu)->is_time ? DIFF_NANOSECONDS : DIFF_EVENTS;
	count_cpu_events(old);
	count_cpu_events(new);
	return NULL;
}

static int compare_amounts(const struct diff_amount *a, const struct diff_amount *b)
{
	int order = COMPARE(llabs(change_of(b)), llabs(change_of(a)));
	return order ? order : COMPARE(b->values[SIDE_NEW], a->values[SIDE_NEW]);
}

static int compare_stacks(const void *left, const void *right)
{
	const struct diff_stack *a = left, *b = right;
	return compare_amounts(&a->amount, &b->amount) ?: COMPARE(a->stack, b->stack);
}

static int compare_functions(const void *left, const void *right)
{
	const struct diff_function *a = left, *b = right;
	int order = compare_amounts(&a->self, &b->self) ?: compare_amounts(&a->total, &b->total);
	return order ?: COMPARE(a->function, b->function);
}

// With `blamed`, each stack is cut back to where it counts as self.
static diff_stacks sum_stacks(const struct diff *diff, const struct comparison *comparison,
			      bool blamed)
{
	diff_stacks rows = { 0 };
	CLEANUP(drop_free) uint32_t *row_of = xcalloc(diff->merged.stacks.count, sizeof(*row_of));
	for (enum diff_side side = 0; side < SIDE_COUNT; side++) {
		const struct selection *selection = &comparison->selections[side];
		VEC_EACH(item, &selection->stacks) {
			uint32_t recorded =
				blamed ? selection_self_stack(selection, item->stack) : item->stack;
			uint32_t stack = diff->merged_stacks[side][recorded];
			if (!row_of[stack]) {
				VEC_PUSH(&rows, (struct diff_stack){ .stack = stack });
				row_of[stack] = (uint32_t)rows.count;
			}
			struct diff_amount *amount = &rows.items[row_of[stack] - 1].amount;
			amount->values[side] += item->value;
			amount->variance += item->variance;
		}
	}
	VEC_SORT(&rows, compare_stacks);
	return rows;
}

static void sum_functions(const struct diff *diff, struct comparison *comparison)
{
	const struct profile *merged = &diff->merged;
	CLEANUP(drop_free)
	struct diff_function *all = xcalloc(merged->functions.count, sizeof(*all));
	VEC_EACH(row, &comparison->blamed_stacks) {
		if (row->stack)
			diff_amount_add(&all[stack_frame(merged, row->stack)->function].self,
					&row->amount);
	}
	for (enum diff_side side = 0; side < SIDE_COUNT; side++) {
		CLEANUP(selection_deinit)
		struct selection selection = { .profile = merged, .metric = METRIC_CPU };
		VEC_EACH(row, &comparison->stacks)
			VEC_PUSH(&selection.stacks,
				 (struct selected_stack){ .stack = row->stack,
							  .value = row->amount.values[side] });
		CLEANUP(table_deinit) struct table table = table_by_function(&selection);
		VEC_EACH(row, &table)
			all[row->key].total.values[side] = row->total;
	}
	diff_find_lines(diff, comparison, all);
	for (uint32_t i = 0; i < merged->functions.count; i++) {
		all[i].function = i;
		if (all[i].total.values[SIDE_OLD] || all[i].total.values[SIDE_NEW])
			VEC_PUSH(&comparison->functions, all[i]);
	}
	VEC_SORT(&comparison->functions, compare_functions);
}

// What is true of both recordings is said once, and the rest with the side that it concerns.
static void add_recordings_remarks(struct comparison *comparison)
{
	struct remarks sides[SIDE_COUNT] = { 0 };
	for (enum diff_side side = 0; side < SIDE_COUNT; side++) {
		const struct selection *selection = &comparison->selections[side];
		remarks_add_file(&sides[side], selection->profile);
		remarks_add_selection(&sides[side], selection);
	}
	for (enum diff_side side = 0; side < SIDE_COUNT; side++) {
		VEC_EACH(remark, &sides[side]) {
			const char *about = diff_side_name(side);
			VEC_EACH(other, &sides[!side]) {
				if (!strcmp(other->text, remark->text))
					about = "both";
			}
			remarks_add(&comparison->remarks, remark->level, remark->hint, "%s: %s",
				    about, remark->text);
		}
	}
	remarks_deinit(&sides[SIDE_OLD]);
	remarks_deinit(&sides[SIDE_NEW]);
}

static void add_cpu_remarks(struct comparison *comparison)
{
	const struct selection *old = &comparison->selections[SIDE_OLD];
	const struct selection *new = &comparison->selections[SIDE_NEW];
	uint64_t old_ns = old->to_ns - MIN(old->from_ns, old->to_ns);
	uint64_t new_ns = new->to_ns - MIN(new->from_ns, new->to_ns);
	if ((double)MIN(old_ns, new_ns) < (1 - DURATION_TOLERANCE) * (double)MAX(old_ns, new_ns))
		remarks_add(&comparison->remarks, REMARK_WARNING,
			    "go by the seconds if both runs did the same work, and by the shares "
			    "if not",
			    "the durations differ: the old recording lasts %s and the new one %s",
			    format_duration(old_ns).text, format_duration(new_ns).text);
	if (old->total && new->total &&
	    old->profile->cpu.kernel_excluded != new->profile->cpu.kernel_excluded)
		remarks_add(&comparison->remarks, REMARK_WARNING, "record both as the same user",
			    "only one of the recordings shows kernel time");
}

static struct error *compare(struct diff *diff, const struct query *query, enum metric metric)
{
	VEC_PUSH(&diff->comparisons, (struct comparison){ .metric = metric });
	struct comparison *comparison = &VEC_LAST(&diff->comparisons);
	struct selection *selections = comparison->selections;
	struct error *err = NULL;
	for (enum diff_side side = 0; !err && side < SIDE_COUNT; side++)
		err = query_run_metric(diff->profiles[side], query, metric, &selections[side]);
	if (err)
		return err;
	if (metric != METRIC_CPU &&
	    strcmp(selections[SIDE_OLD].heap, selections[SIDE_NEW].heap) != 0)
		return error_hint(error_create("cannot compare the heap %s with %s",
					       selections[SIDE_OLD].heap,
					       selections[SIDE_NEW].heap),
				  "choose one that both recordings have with --heaps");
	add_recordings_remarks(comparison);
	comparison->unit = metric_info(metric)->unit == UNIT_BYTES ? DIFF_BYTES : DIFF_BLOCKS;
	if (metric == METRIC_CPU) {
		add_cpu_remarks(comparison);
		err = choose_cpu_unit(comparison);
	}
	if (err)
		return err;
	comparison->stacks = sum_stacks(diff, comparison, false);
	comparison->blamed_stacks = sum_stacks(diff, comparison, true);
	VEC_EACH(row, &comparison->stacks)
		diff_amount_add(&comparison->total, &row->amount);
	sum_functions(diff, comparison);
	return NULL;
}

struct error *diff_init(struct diff *diff, const struct profile *old, const struct profile *new,
			const struct query *query)
{
	*diff = (struct diff){ .profiles = { old, new }, .is_overview = !query->metric };
	diff_merge_profiles(diff);
	if (query->metric)
		return compare(diff, query, query->metric);

	static const enum metric heap_metrics[] = { METRIC_PEAK, METRIC_LIVE, METRIC_ALLOCATED };
	bool both_have_cpu = old->cpu_samples.count && new->cpu_samples.count;
	bool with_heap = (old->heaps.count && new->heaps.count) || !both_have_cpu;
	struct error *err = NULL;
	for (size_t i = 0; !err && with_heap && i < ARRAY_SIZE(heap_metrics); i++)
		err = compare(diff, query, heap_metrics[i]);
	return err || !both_have_cpu ? err : compare(diff, query, METRIC_CPU);
}

const struct comparison *diff_main_comparison(const struct diff *diff)
{
	VEC_EACH(comparison, &diff->comparisons) {
		if (comparison->metric == METRIC_LIVE)
			return comparison;
	}
	return &diff->comparisons.items[0];
}

// Whether one of the remarks is as grave and has the same remedy, and so says much the same.
static bool has_remedy(const struct remark *remarks, size_t count, const struct remark *remark)
{
	for (size_t i = 0; remark->hint && i < count; i++) {
		if (remarks[i].level >= remark->level && remarks[i].hint &&
		    !strcmp(remarks[i].hint, remark->hint))
			return true;
	}
	return false;
}

struct remarks diff_remarks(const struct diff *diff)
{
	struct remarks all = { 0 };
	VEC_EACH(comparison, &diff->comparisons) {
		size_t earlier = all.count;
		VEC_EACH(remark, &comparison->remarks) {
			if (!has_remedy(all.items, earlier, remark))
				remarks_add(&all, remark->level, remark->hint, "%s", remark->text);
		}
	}
	return all;
}

void diff_deinit(struct diff *diff)
{
	VEC_EACH(comparison, &diff->comparisons) {
		selection_deinit(&comparison->selections[SIDE_OLD]);
		selection_deinit(&comparison->selections[SIDE_NEW]);
		VEC_FREE(&comparison->stacks);
		VEC_FREE(&comparison->blamed_stacks);
		VEC_FREE(&comparison->functions);
		remarks_deinit(&comparison->remarks);
	}
	VEC_FREE(&diff->comparisons);
	free(diff->merged_stacks[SIDE_OLD]);
	free(diff->merged_stacks[SIDE_NEW]);
	VEC_FREE(&diff->merged.mappings);
	VEC_FREE(&diff->merged.functions);
	VEC_FREE(&diff->merged.frames);
	VEC_FREE(&diff->merged.stacks);
	interner_deinit(&diff->names);
}
