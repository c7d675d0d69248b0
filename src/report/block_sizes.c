#include "report/block_sizes.h"

#include "report/tables.h"

static int compare_sizes(const void *left, const void *right)
{
	const struct block_size *a = left, *b = right;
	return a->key != b->key ? COMPARE(a->key, b->key) : COMPARE(a->max_size, b->max_size);
}

struct block_sizes block_sizes_by_line(const struct selection *selection)
{
	const struct profile *profile = selection->profile;
	struct block_sizes sizes = { 0 };
	if (selection->metric == METRIC_CPU)
		return sizes;
	CLEANUP(drop_free) uint32_t *keys = profile_line_keys(profile);
	VEC_EACH(selected, &selection->stacks) {
		const struct profile_site *site = &profile->sites.items[selected->site];
		uint32_t blamed = stack_blame(profile, selected->stack);
		if (blamed && !profile->heaps.items[site->heap].basic)
			VEC_PUSH(&sizes,
				 (struct block_size){ keys[profile->stacks.items[blamed].frame],
						      site->min_size, site->max_size,
						      selected->blocks });
	}
	VEC_SORT(&sizes, compare_sizes);
	size_t kept = 0;
	VEC_EACH(size, &sizes) {
		struct block_size *last = kept ? &sizes.items[kept - 1] : NULL;
		if (last && last->key == size->key &&
		    size_class_of(last->max_size) == size_class_of(size->max_size)) {
			last->min_size = MIN(last->min_size, size->min_size);
			last->max_size = size->max_size;
			last->blocks += size->blocks;
		} else {
			sizes.items[kept++] = *size;
		}
	}
	sizes.count = kept;
	return sizes;
}

const struct block_size *block_sizes_of(const struct block_sizes *sizes, uint32_t key,
					size_t *ret_count)
{
	size_t low = 0, high = sizes->count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (sizes->items[middle].key < key)
			low = middle + 1;
		else
			high = middle;
	}
	while (high < sizes->count && sizes->items[high].key == key)
		high++;
	*ret_count = high - low;
	return *ret_count ? &sizes->items[low] : NULL;
}

void block_sizes_deinit(struct block_sizes *sizes)
{
	VEC_FREE(sizes);
}
