// A table for a terminal: columns of figures, then a name, its place in the source and as many of
// its callers as fit.
#pragma once

#include "report/terminal.h"

#define LISTING_MAX_COLUMNS 6

struct listing_row {
	struct short_text cells[LISTING_MAX_COLUMNS];
	const char *name;		   // Must outlive the listing.
	const char *prefix;		   // Lines of a tree, or NULL.
	const struct profile_frame *place; // Or NULL.
	uint32_t callers; // The stack whose innermost frame is the first caller, or 0.
};

// A column with no cells is left out.
struct listing {
	const struct profile *profile;
	const char *headers[LISTING_MAX_COLUMNS];
	const char *name_header; // NULL for a listing without a line of headers.
	VEC(struct listing_row) rows;
};

// Each adds a row and returns it, for its cells to be filled in. The first shows the innermost
// frame of a stack other than 0, with its place and callers.
struct listing_row *listing_add_stack(struct listing *listing, uint32_t stack);
struct listing_row *listing_add_name(struct listing *listing, const char *name);

void listing_print(const struct listing *listing, struct terminal *terminal);
void listing_deinit(struct listing *listing);
