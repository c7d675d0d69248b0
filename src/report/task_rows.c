#include "report/task_rows.h"

#include "base/map.h"
#include "base/units.h"
#include "report/names.h"

#define NAME_COLUMNS 24

static const char *task_name(const struct profile *profile, uint32_t key, bool by_process)
{
	return by_process ? profile->processes.items[key].name : profile->threads.items[key].name;
}

static char *label_of(const struct profile *profile, const struct task_row *row, bool by_process)
{
	uint32_t key = row->sums.key;
	const char *name = task_name(profile, key, by_process);
	CLEANUP(drop_free) char *fitted = text_fit(*name ? name : "unnamed", NAME_COLUMNS);
	if (row->merged > 1)
		return xasprintf("%s (%s %s)", fitted, format_count(row->merged).text,
				 by_process ? "processes" : "threads");
	return xasprintf("%s (%d)", fitted,
			 by_process ? profile->processes.items[key].pid
				    : profile->threads.items[key].tid);
}

static int compare_rows(const void *left, const void *right)
{
	const struct task_row *a = left, *b = right;
	int order = COMPARE(llabs(b->sums.self), llabs(a->sums.self));
	return order ? order : COMPARE(a->sums.key, b->sums.key);
}

struct task_rows task_rows_of(const struct selection *selection, bool by_process, size_t room)
{
	struct task_rows rows = { 0 };
	CLEANUP(table_deinit) struct table processes = table_by_process(selection);
	CLEANUP(table_deinit) struct table threads = table_by_thread(selection);
	const struct table *table = by_process ? &processes : &threads;
	if (table->count <= (by_process ? 1 : processes.count))
		return rows;
	bool one_name = true;
	VEC_EACH(task, table)
		one_name &= task_name(selection->profile, task->key, by_process) ==
			    task_name(selection->profile, table->items[0].key, by_process);
	bool merges = table->count > room && !one_name;
	// Names are interned, so their addresses identify them.
	CLEANUP(map_deinit) struct map places = { 0 };
	VEC_EACH(task, table) {
		const char *name = task_name(selection->profile, task->key, by_process);
		struct map_entry *place = map_insert(&places, merges ? (uintptr_t)name : task->key);
		if (!place->value) {
			VEC_PUSH(&rows, (struct task_row){ .sums.key = task->key });
			place->value = rows.count;
		}
		struct task_row *row = &rows.items[place->value - 1];
		// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): each place has its row.
		row->merged++;
		row->sums.self += task->self;
		row->sums.blocks += task->blocks;
		row->sums.variance += task->variance;
	}
	VEC_SORT(&rows, compare_rows);
	VEC_EACH(row, &rows)
		row->label = label_of(selection->profile, row, by_process);
	return rows;
}

void task_rows_deinit(struct task_rows *rows)
{
	VEC_EACH(row, rows)
		free(row->label);
	VEC_FREE(rows);
}
