#include "report/text_fit.h"

#include "report/memory.h"

#define ROWS_WHEN_SHARED 6
#define ROWS_WHEN_ALONE 10
#define ROWS_OF_SMALL_PARTS 3

// The most lines that one unit of a part takes, so that no more is given up than must be.
static const size_t unit_lines[FIT_PART_COUNT] = {
	[FIT_SITES] = 1,    [FIT_FUNCTIONS] = 1,   [FIT_CHART] = 1,
	[FIT_SUSPECTS] = 1, [FIT_OTHER_HEAPS] = 2, [FIT_GAPS] = 5,
	[FIT_SHARES] = 3,   [FIT_RESIDENT] = 3,	   [FIT_HINTS] = 8,
};

static const struct step {
	enum fit_part part;
	unsigned down_to;
	bool only_for_screen;
} steps[] = {
	{ FIT_FUNCTIONS, 5, false },
	{ FIT_SITES, 5, false },
	{ FIT_CHART, 2, false },
	{ FIT_FUNCTIONS, 4, false },
	{ FIT_SITES, 4, false },
	{ FIT_GAPS, 0, false },
	{ FIT_CHART, 1, false },
	{ FIT_RESIDENT, MEMORY_LARGEST_PARTS, true },
	{ FIT_SUSPECTS, 2, true },
	{ FIT_FUNCTIONS, 3, true },
	{ FIT_SITES, 3, true },
	{ FIT_OTHER_HEAPS, 1, true },
	{ FIT_SHARES, 0, true },
	{ FIT_SUSPECTS, 1, true },
	{ FIT_RESIDENT, MEMORY_NO_PARTS, true },
	{ FIT_HINTS, 0, true },
	{ FIT_FUNCTIONS, 2, true },
	{ FIT_SITES, 2, true },
	{ FIT_OTHER_HEAPS, 0, true },
	{ FIT_CHART, 0, true },
	{ FIT_FUNCTIONS, 1, true },
	{ FIT_SITES, 1, true },
};

struct fit fit_create(bool has_both_tables, size_t top)
{
	size_t rows = top ?: has_both_tables ? ROWS_WHEN_SHARED : ROWS_WHEN_ALONE;
	return (struct fit){ .amounts = {
				     [FIT_SITES] = rows,
				     [FIT_FUNCTIONS] = rows,
				     [FIT_CHART] = ROWS_OF_SMALL_PARTS,
				     [FIT_SUSPECTS] = top ?: ROWS_OF_SMALL_PARTS,
				     [FIT_OTHER_HEAPS] = top ?: ROWS_OF_SMALL_PARTS,
				     [FIT_GAPS] = 1,
				     [FIT_SHARES] = 1,
				     [FIT_RESIDENT] = MEMORY_ALL_PARTS,
				     [FIT_HINTS] = 1,
			     } };
}

bool fit_shrink(struct fit *fit, size_t lines, bool is_screen)
{
	for (size_t saved = 0; saved < lines;) {
		if (fit->step == ARRAY_SIZE(steps) ||
		    (steps[fit->step].only_for_screen && !is_screen))
			return false;
		const struct step *step = &steps[fit->step];
		if (fit->amounts[step->part] > step->down_to) {
			fit->amounts[step->part]--;
			saved += unit_lines[step->part];
		} else {
			fit->step++;
		}
	}
	return true;
}
