#include "heap/range_table.h"

#include "base/alloc.h"

#include <search.h>

// One call of mmap(), shared by the pieces that unmapping its middle has left.
struct origin {
	uint32_t site;
	uint32_t pieces;
};

struct range {
	uint64_t start, end;
	struct origin *origin;
};

// Ranges that overlap compare as equal, so a search finds some range that overlaps its key.
static int compare_ranges(const void *left, const void *right)
{
	const struct range *a = left, *b = right;
	return (a->start >= b->end) - (a->end <= b->start);
}

static struct range *find_overlap(const struct range_table *table, uint64_t start, uint64_t end)
{
	struct range key = { .start = start, .end = end };
	struct range **found = tfind(&key, &table->root, compare_ranges);
	return found ? *found : NULL;
}

static void add_piece(struct range_table *table, uint64_t start, uint64_t end,
		      struct origin *origin)
{
	struct range *range = NEW(struct range);
	*range = (struct range){ start, end, origin };
	origin->pieces++;
	table->count++;
	if (!tsearch(range, &table->root, compare_ranges))
		alloc_fail();
}

static void destroy_piece(void *piece)
{
	struct range *range = piece;
	if (--range->origin->pieces == 0)
		free(range->origin);
	free(range);
}

void range_table_clear(struct range_table *table)
{
	tdestroy(table->root, destroy_piece);
	*table = (struct range_table){ 0 };
}

void range_table_add(struct range_table *table, uint64_t start, uint64_t end, uint32_t site)
{
	struct origin *origin = NEW(struct origin);
	origin->site = site;
	add_piece(table, start, end, origin);
}

void range_table_remove(struct range_table *table, uint64_t start, uint64_t end,
			range_removed_fn *removed, void *context)
{
	struct range *range;
	while (start < end && (range = find_overlap(table, start, end))) {
		struct range old = *range;
		bool whole = start <= old.start && old.end <= end;
		removed(context, old.origin->site, MIN(end, old.end) - MAX(start, old.start),
			whole && old.origin->pieces == 1);
		if (whole) {
			tdelete(range, &table->root, compare_ranges);
			table->count--;
			destroy_piece(range);
		} else if (start <= old.start) {
			range->start = end;
		} else {
			range->end = start;
			if (end < old.end)
				add_piece(table, end, old.end, old.origin);
		}
	}
}

bool range_table_contains(const struct range_table *table, uint64_t address)
{
	return address < UINT64_MAX && find_overlap(table, address, address + 1);
}
