// A mapping together with what is needed to open its file. Private to src/unwind.
#pragma once

#include "unwind/origin.h"

#include <pthread.h>
#include <stdatomic.h>

struct region {
	struct mapping mapping;
	atomic_uint references;
	// Forks share a region, so two threads may want to open it. `is_open` orders the rest.
	pthread_mutex_t lock;
	atomic_bool is_open;
	bool is_deleted;
	dev_t device;
	uint64_t inode;
	struct build_id build_id; // What the file must have, if known beforehand.
	char path[];
};

struct region *region_create(const struct mapped_range *range);

// A region whose file is settled. Takes a reference to the image, which may be NULL.
struct region *region_create_open(const struct mapped_range *range, struct image *image,
				  uint64_t bias);

// A new region for a part of another.
struct region *region_create_part(struct region *whole, uint64_t start, uint64_t end);

static inline struct region *region_of(const struct mapping *mapping)
{
	return CONTAINER_OF(mapping, struct region, mapping);
}

// Whether the region already shows what the range describes.
bool region_covers(const struct region *region, const struct mapped_range *range);

// Whether its file was opened, and has been written to since.
bool region_was_rewritten(const struct region *region);

void region_open_now(struct region *region, struct origin *origin);

static inline const struct mapping *region_open(struct region *region, struct origin *origin)
{
	// Pairs with the release in region_open_now(), which publishes image and bias.
	if (UNLIKELY(!atomic_load_explicit(&region->is_open, memory_order_acquire)))
		region_open_now(region, origin);
	return &region->mapping;
}
