#include "heap/range_table.h"

#include "base/alloc.h"

#include <search.h>

// One call of mmap(), shared by the pieces that unmapping its middle has left.
struct origin {
	uint32_t site;
	uint32_t pieces;
	bool is_block;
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

void range_table_add(struct range_table *table, struct mapped_piece piece)
{
	struct origin *origin = NEW(struct origin);
	origin->site = piece.site;
	origin->is_block = piece.is_block;
	add_piece(table, piece.start, piece.end, origin);
}

void range_table_remove(struct range_table *table, uint64_t start, uint64_t end,
			range_removed_fn *removed, void *context)
{
	struct range *range;
	while (start < end && (range = find_overlap(table, start, end))) {
		struct range old = *range;
		bool whole = start <= old.start && old.end <= end;
		bool last = whole && old.origin->pieces == 1 && old.origin->is_block;
		removed(context, (struct mapped_piece){ MAX(start, old.start), MIN(end, old.end),
							old.origin->site, last });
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
