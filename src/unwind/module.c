#include "unwind/module.h"

#include "base/file.h"

enum {
	PAGE_BYTES = 4096
};

// Without a build id, all that can be compared is the size.
static bool fits(const struct record_module *module, const struct image *image)
{
	if (module->build_id_size) {
		const struct build_id *id = image_build_id(image);
		return id->size == module->build_id_size &&
		       !memcmp(id->bytes, module->build_id, id->size);
	}
	size_t count = 0;
	const Elf64_Phdr *segments = image_segments(image, &count);
	for (size_t i = 0; i < count; i++) {
		// The loader gives the extent of one segment if there are holes between them.
		uint64_t end = module->bias + segments[i].p_vaddr + segments[i].p_memsz;
		if (segments[i].p_type == PT_LOAD &&
		    align_up(end, PAGE_BYTES) == align_up(module->end, PAGE_BYTES))
			return true;
	}
	return false;
}

static const struct mapping *find_known(struct space *space, const struct record_module *module)
{
	const struct region_slot *slot =
		region_table_find(space->regions, module->start, module->end);
	const struct mapping *mapping = slot ? region_open(slot->region, &space->origin) : NULL;
	bool is_it = mapping && mapping->image && mapping->bias == module->bias &&
		     fits(module, mapping->image);
	return is_it ? mapping : NULL;
}

const struct mapping *module_find_mapped(struct space *space, const struct record_module *module)
{
	// What is known may be a predecessor at the same address. Only a build id tells them apart.
	const struct mapping *mapping = module->build_id_size ? find_known(space, module) : NULL;
	if (mapping)
		return mapping;
	region_table_clear(&space->regions, module->start & -(uint64_t)PAGE_BYTES,
			   align_up(module->end, PAGE_BYTES));
	space_fill_holes(space);
	return find_known(space, module);
}

struct image *module_open_path(struct space *space, const struct record_module *module)
{
	CLEANUP(drop_fd) int fd = module->path[0] ? origin_open(&space->origin, module->path) : -1;
	struct image *image = NULL;
	if (fd >= 0)
		error_destroy(image_open_fd(fd, module->path, &space->origin.viewer, &image));
	if (image && fits(module, image))
		return image;
	image_unref(image);
	return NULL;
}

static void place_range(struct space *space, struct mapped_range range, struct image *image,
			uint64_t bias)
{
	if (range.start < range.end)
		region_table_put(&space->regions, region_create_open(&range, image, bias), true);
}

void module_place(struct space *space, const struct record_module *module, struct image *image,
		  const char *path)
{
	CLEANUP(drop_free) char *copy = xstrdup(path); // It may belong to a region that goes.
	struct mapped_range whole = { .start = module->start & -(uint64_t)PAGE_BYTES,
				      .end = align_up(module->end, PAGE_BYTES),
				      .build_id = module->build_id,
				      .build_id_size = module->build_id_size,
				      .path = copy };
	if (!image) {
		place_range(space, whole, NULL, module->bias);
		return;
	}
	region_table_clear(&space->regions, whole.start, whole.end);
	size_t count = 0;
	const Elf64_Phdr *segments = image_segments(image, &count);
	for (const Elf64_Phdr *segment = segments; segment < segments + count; segment++) {
		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
			continue;
		uint64_t start = module->bias + segment->p_vaddr;
		struct mapped_range range = { .start = start & -(uint64_t)PAGE_BYTES,
					      .end = align_up(start + segment->p_memsz, PAGE_BYTES),
					      .offset = segment->p_offset & -(uint64_t)PAGE_BYTES,
					      .path = copy };
		place_range(space, range, image, module->bias);
	}
}
