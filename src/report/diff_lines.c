// Finds the line to blame for a function's change. Line numbers shift between builds, so lines are
// compared by their values: the one to blame is the one that no line on the other side resembles.
#include "report/diff.h"
#include "report/tables.h"

// A function with more lines than this is judged by its heaviest.
enum {
	MAX_LINES_COMPARED = 64
};

typedef VEC(const struct table_row *) line_list;

static const struct profile_frame *merged_frame(const struct diff *diff, enum diff_side side,
						const struct table_row *line)
{
	return &diff->merged.frames.items[diff->first_frames[side] + line->key];
}

// By merged function, its lines on one side, heaviest first.
static line_list *group_lines(const struct diff *diff, enum diff_side side,
			      const struct table *lines)
{
	line_list *groups = xcalloc(diff->merged.functions.count, sizeof(*groups));
	VEC_EACH(line, lines) {
		line_list *group = &groups[merged_frame(diff, side, line)->function];
		if (group->count < MAX_LINES_COMPARED)
			VEC_PUSH(group, line);
	}
	return groups;
}

static const struct table_row *least_explained(const line_list *lines, const line_list *others)
{
	const struct table_row *found = NULL;
	int64_t widest_gap = -1;
	VEC_EACH(line, lines) {
		int64_t gap = llabs((*line)->self);
		VEC_EACH(other, others)
			gap = MIN(gap, llabs((*line)->self - (*other)->self));
		if (gap > widest_gap) {
			widest_gap = gap;
			found = *line;
		}
	}
	return found;
}

void diff_find_lines(const struct diff *diff, const struct comparison *comparison,
		     struct diff_function *functions)
{
	struct table lines[SIDE_COUNT];
	line_list *groups[SIDE_COUNT];
	for (enum diff_side side = 0; side < SIDE_COUNT; side++) {
		lines[side] = table_by_line(&comparison->selections[side]);
		groups[side] = group_lines(diff, side, &lines[side]);
	}
	for (size_t i = 0; i < diff->merged.functions.count; i++) {
		// What grew is pointed out in the new source, and what shrank in the old.
		enum diff_side side = change_of(&functions[i].self) < 0 ? SIDE_OLD : SIDE_NEW;
		const struct table_row *line = least_explained(&groups[side][i], &groups[!side][i]);
		if (line)
			functions[i].line = merged_frame(diff, side, line);
		VEC_FREE(&groups[SIDE_OLD][i]);
		VEC_FREE(&groups[SIDE_NEW][i]);
	}
	for (enum diff_side side = 0; side < SIDE_COUNT; side++) {
		free(groups[side]);
		table_deinit(&lines[side]);
	}
}
