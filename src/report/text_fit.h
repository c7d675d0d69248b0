// How much of each part the overview shows, and what gives way first on a small screen.
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum fit_part {
	FIT_SITES, // Rows, like the next four.
	FIT_FUNCTIONS,
	FIT_CHART,
	FIT_SUSPECTS,
	FIT_OTHER_HEAPS,
	FIT_GAPS,     // 1 for blank lines between the parts.
	FIT_SHARES,   // 1 for the lines by process and by thread.
	FIT_RESIDENT, // An enum memory_detail.
	FIT_HINTS,    // 1 for the remarks' hints.
	FIT_PART_COUNT
};

struct fit {
	size_t amounts[FIT_PART_COUNT];
	size_t step;
};

// The roomiest one. If `top` is not 0, it is the length of every table.
struct fit fit_create(bool has_both_tables, size_t top);

// Gives up what takes about so many lines, and returns false if nothing is left to give up. Where
// the output does not scroll off a screen, it gives up no more than rows of tables and spacing.
bool fit_shrink(struct fit *fit, size_t lines, bool is_screen);
