#include "unwind/region.h"

#include "base/alloc.h"
#include "base/thread.h"
#include "unwind/mapped_file.h"

#include <string.h>
#include <sys/sysmacros.h>

#define DELETED " (deleted)"

const struct mapping *mapping_ref(const struct mapping *mapping)
{
	atomic_fetch_add(&region_of(mapping)->references, 1);
	return mapping;
}

void mapping_unref(const struct mapping *mapping)
{
	if (!mapping || atomic_fetch_sub(&region_of(mapping)->references, 1) != 1)
		return;
	struct region *region = region_of(mapping);
	image_unref(region->mapping.image);
	pthread_mutex_destroy(&region->lock);
	free(region);
}

static enum mapping_kind kind_of(const char *path)
{
	// Shared anonymous memory shows as one of these files.
	static const char *const anonymous[] = { "//anon", "/dev/zero", "/anon_hugepage", "/SYSV" };
	if (!strcmp(path, "[vdso]"))
		return MAPPING_VDSO;
	for (size_t i = 0; i < ARRAY_SIZE(anonymous); i++) {
		if (!strncmp(path, anonymous[i], strlen(anonymous[i])))
			return MAPPING_ANONYMOUS;
	}
	return *path && *path != '[' ? MAPPING_FILE : MAPPING_ANONYMOUS;
}

struct region *region_create(const struct mapped_range *range)
{
	static _Atomic uint64_t last_id;
	const char *path = range->path ? range->path : "";
	size_t length = strlen(path), suffix = strlen(DELETED);
	struct region *region = xcalloc(1, sizeof(*region) + length + 1);
	region->is_deleted = length > suffix && !strcmp(path + length - suffix, DELETED);
	memcpy(region->path, path, region->is_deleted ? length - suffix : length);
	enum mapping_kind kind = kind_of(path);
	uint64_t offset = kind == MAPPING_FILE ? range->offset : 0;
	region->mapping = (struct mapping){
		.id = atomic_fetch_add(&last_id, 1) + 1,
		.start = range->start,
		.end = range->end,
		.offset = offset,
		.bias = range->start - offset,
		.kind = kind,
		.path = region->path,
	};
	atomic_init(&region->references, 1);
	atomic_init(&region->is_open, kind == MAPPING_ANONYMOUS);
	pthread_mutex_init(&region->lock, NULL);
	region->device = makedev(range->major, range->minor);
	region->inode = range->inode;
	if (range->build_id_size && range->build_id_size <= BUILD_ID_MAX) {
		region->build_id.size = (uint8_t)range->build_id_size;
		memcpy(region->build_id.bytes, range->build_id, range->build_id_size);
	}
	return region;
}

struct region *region_create_open(const struct mapped_range *range, struct image *image,
				  uint64_t bias)
{
	struct region *region = region_create(range);
	region->mapping.image = image ? image_ref(image) : NULL;
	region->mapping.bias = bias;
	atomic_init(&region->is_open, true);
	return region;
}

struct region *region_create_part(struct region *whole, uint64_t start, uint64_t end)
{
	LOCK_SCOPE(&whole->lock);
	const struct mapping *mapping = &whole->mapping;
	struct mapped_range range = {
		.start = start,
		.end = end,
		.offset = mapping->offset + (start - mapping->start),
		.inode = whole->inode,
		.path = whole->path,
	};
	struct region *part = atomic_load(&whole->is_open)
				      ? region_create_open(&range, mapping->image, mapping->bias)
				      : region_create(&range);
	part->mapping.kind = mapping->kind;
	part->is_deleted = whole->is_deleted;
	part->device = whole->device;
	part->build_id = whole->build_id;
	return part;
}

bool region_covers(const struct region *region, const struct mapped_range *range)
{
	const struct mapping *mapping = &region->mapping;
	const char *path = range->path ? range->path : "";
	if (range->start < mapping->start || range->end > mapping->end)
		return false;
	if (kind_of(path) != MAPPING_FILE)
		return kind_of(path) == kind_of(region->path);
	return range->inode && range->inode == region->inode &&
	       makedev(range->major, range->minor) == region->device &&
	       range->start - range->offset == mapping->start - mapping->offset;
}

bool region_was_rewritten(const struct region *region)
{
	return atomic_load(&region->is_open) && region->mapping.image &&
	       !image_intact(region->mapping.image);
}

void region_open_now(struct region *region, struct origin *origin)
{
	LOCK_SCOPE(&region->lock);
	if (atomic_load_explicit(&region->is_open, memory_order_relaxed))
		return;
	struct mapping *mapping = &region->mapping;
	struct image *image = mapped_file_open(region, origin);
	uint64_t load_bias = 0;
	if (image && image_load_bias(image, mapping->offset, &load_bias)) {
		mapping->image = image;
		mapping->bias -= load_bias;
	} else {
		image_unref(image);
	}
	atomic_store_explicit(&region->is_open, true, memory_order_release);
}
