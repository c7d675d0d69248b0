#include "report/tables.h"

#include "base/intern.h"

#include <string.h>

uint32_t selection_self_stack(const struct selection *selection, uint32_t stack)
{
	return selection->metric == METRIC_CPU ? stack : stack_blame(selection->profile, stack);
}

struct selection selection_blamed(const struct selection *selection)
{
	const struct profile *profile = selection->profile;
	struct selection blamed = *selection;
	blamed.process_selected = xcalloc(profile->processes.count, sizeof(bool));
	for (size_t i = 0; i < profile->processes.count; i++)
		blamed.process_selected[i] = selection->process_selected[i];
	memset(&blamed.stacks, 0, sizeof(blamed.stacks));
	VEC_EACH(selected, &selection->stacks) {
		VEC_PUSH(&blamed.stacks, *selected);
		VEC_LAST(&blamed.stacks).stack = stack_blame(profile, selected->stack);
	}
	return blamed;
}

uint32_t *profile_line_keys(const struct profile *profile)
{
	CLEANUP(interner_deinit) struct interner lines = { 0 };
	CLEANUP(drop_free) uint32_t *first = xcalloc(profile->frames.count, sizeof(*first));
	uint32_t *keys = xcalloc(profile->frames.count, sizeof(*keys));
	for (uint32_t i = 0; i < profile->frames.count; i++) {
		const struct profile_frame *frame = &profile->frames.items[i];
		// In code without a name, the address is all that tells one call site from another.
		uint64_t address =
			profile->functions.items[frame->function].named ? 0 : frame->address;
		uint64_t key[] = { (uint64_t)frame->function << 32 | frame->line,
				   *frame->file ? (uintptr_t)frame->file : address };
		bool added;
		uint32_t line = intern(&lines, key, sizeof(key), &added);
		if (added)
			first[line] = i;
		keys[i] = first[line];
	}
	return keys;
}

static int compare_rows(const void *left, const void *right)
{
	const struct table_row *a = left, *b = right;
	if (a->self != b->self)
		return llabs(a->self) != llabs(b->self) ? COMPARE(llabs(b->self), llabs(a->self))
							: COMPARE(b->self, a->self);
	if (a->total != b->total)
		return COMPARE(llabs(b->total), llabs(a->total));
	return COMPARE(a->key, b->key);
}

// Takes over an array with a row for every key, and keeps the rows that have something.
static struct table finish(struct table_row *rows, size_t key_count)
{
	struct table table = { .items = rows, .capacity = key_count };
	for (uint32_t key = 0; key < key_count; key++) {
		rows[key].key = key;
		if (rows[key].self || rows[key].total)
			rows[table.count++] = rows[key];
	}
	VEC_SORT(&table, compare_rows);
	return table;
}

static void add_self(struct table_row *row, const struct selected_stack *selected)
{
	row->self += selected->value;
	row->blocks += selected->blocks;
	row->variance += selected->variance;
}

// key_of maps frames to rows, or to PROFILE_NONE.
static void add_selves(const struct selection *selection, const uint32_t *key_of,
		       struct table_row *rows, size_t key_count)
{
	const struct profile *profile = selection->profile;
	CLEANUP(drop_free) int64_t *largest = xcalloc(key_count, sizeof(*largest));
	CLEANUP(drop_free) int64_t *by_stack = xcalloc(profile->stacks.count, sizeof(*by_stack));
	VEC_EACH(selected, &selection->stacks) {
		uint32_t stack = selection_self_stack(selection, selected->stack);
		uint32_t key = stack ? key_of[profile->stacks.items[stack].frame] : PROFILE_NONE;
		if (key == PROFILE_NONE)
			continue;
		add_self(&rows[key], selected);
		by_stack[stack] += llabs(selected->value);
		if (by_stack[stack] > largest[key]) {
			largest[key] = by_stack[stack];
			rows[key].stack = stack;
		}
	}
}

// Walks the trie depth first, so that recursion counts once and the time is linear in its size.
static void add_totals(const struct selection *selection, const uint32_t *key_of,
		       struct table_row *rows, size_t key_count)
{
	const struct profile_stack *stacks = selection->profile->stacks.items;
	size_t count = selection->profile->stacks.count;
	CLEANUP(drop_free) int64_t *below = xcalloc(count, sizeof(*below));
	CLEANUP(drop_free) uint32_t *child = xcalloc(count, sizeof(*child));
	CLEANUP(drop_free) uint32_t *sibling = xcalloc(count, sizeof(*sibling));
	CLEANUP(drop_free) uint32_t *open = xcalloc(key_count, sizeof(*open));
	VEC_EACH(selected, &selection->stacks)
		below[selected->stack] += selected->value;
	for (size_t i = count; --i;) {
		if (!below[i] && !child[i])
			continue;
		below[stacks[i].parent] += below[i];
		sibling[i] = child[stacks[i].parent];
		child[stacks[i].parent] = i;
	}
	for (uint32_t at = child[0]; at;) {
		uint32_t key = key_of[stacks[at].frame];
		if (key != PROFILE_NONE && !open[key]++)
			rows[key].total += below[at];
		uint32_t next = child[at];
		for (; !next && at; at = stacks[at].parent) {
			key = key_of[stacks[at].frame];
			if (key != PROFILE_NONE)
				open[key]--;
			next = sibling[at];
		}
		at = next;
	}
}

struct table table_by_function(const struct selection *selection)
{
	const struct profile *profile = selection->profile;
	CLEANUP(drop_free) uint32_t *key_of = xcalloc(profile->frames.count, sizeof(*key_of));
	for (size_t i = 0; i < profile->frames.count; i++)
		key_of[i] = profile->frames.items[i].function;
	struct table_row *rows = xcalloc(profile->functions.count, sizeof(*rows));
	add_selves(selection, key_of, rows, profile->functions.count);
	add_totals(selection, key_of, rows, profile->functions.count);
	return finish(rows, profile->functions.count);
}

struct table table_by_line(const struct selection *selection)
{
	size_t count = selection->profile->frames.count;
	CLEANUP(drop_free) uint32_t *key_of = profile_line_keys(selection->profile);
	struct table_row *rows = xcalloc(count, sizeof(*rows));
	add_selves(selection, key_of, rows, count);
	for (size_t i = 0; i < count; i++)
		rows[i].total = rows[i].self;
	return finish(rows, count);
}

struct table table_of_lines_in(const struct selection *selection, const bool *wanted)
{
	const struct profile *profile = selection->profile;
	size_t count = profile->frames.count;
	CLEANUP(drop_free) uint32_t *key_of = profile_line_keys(profile);
	for (size_t i = 0; i < count; i++) {
		if (!wanted[profile->frames.items[i].function])
			key_of[i] = PROFILE_NONE;
	}
	struct table_row *rows = xcalloc(count, sizeof(*rows));
	add_selves(selection, key_of, rows, count);
	add_totals(selection, key_of, rows, count);
	return finish(rows, count);
}

static struct table table_by_task(const struct selection *selection, bool by_process)
{
	const struct profile *profile = selection->profile;
	size_t count = by_process ? profile->processes.count : profile->threads.count;
	struct table_row *rows = xcalloc(count, sizeof(*rows));
	VEC_EACH(selected, &selection->stacks) {
		uint32_t thread = selected->thread;
		struct table_row *row =
			&rows[by_process ? profile->threads.items[thread].process : thread];
		add_self(row, selected);
		row->total = row->self;
	}
	return finish(rows, count);
}

struct table table_by_thread(const struct selection *selection)
{
	return table_by_task(selection, false);
}

struct table table_by_process(const struct selection *selection)
{
	return table_by_task(selection, true);
}

void table_deinit(struct table *table)
{
	VEC_FREE(table);
}
