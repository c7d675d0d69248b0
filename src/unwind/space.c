#include "unwind/space_private.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/proc.h"
#include "trace/metatrace.h"
#include "unwind/maps.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define MAX_MAPS_BYTES (64 * MIB)
#define SEARCH_PAUSE_NS (10 * NS_PER_MS)

struct space *space_create(struct space_owner owner)
{
	struct space *space = NEW(struct space);
	origin_init(&space->origin, owner);
	return space;
}

static void forget_program(struct space *space)
{
	region_table_release(take_ptr(&space->regions));
	jit_map_unref(take_ptr(&space->jit_map));
	for (size_t i = 0; i < ARRAY_SIZE(space->inherited_maps); i++)
		jit_map_unref(take_ptr(&space->inherited_maps[i]));
	memset(space->tails, 0, sizeof(space->tails));
}

void space_destroy(struct space *space)
{
	if (!space)
		return;
	forget_program(space);
	origin_deinit(&space->origin);
	free(space);
}

static bool has_generated_code(const struct space *space)
{
	for (size_t i = 0; space->regions && i < space->regions->slots.count; i++) {
		const struct mapping *mapping = &space->regions->slots.items[i].region->mapping;
		// [vsyscall] lies in the kernel's half.
		if (mapping->kind == MAPPING_ANONYMOUS && mapping->start <= INT64_MAX)
			return true;
	}
	return false;
}

static void inherit_jit_maps(struct space *child, struct space *parent)
{
	child->inherited_maps[0] = jit_map_ref(space_jit_map(parent));
	for (size_t i = 1; i < ARRAY_SIZE(child->inherited_maps) && parent->inherited_maps[i - 1];
	     i++)
		child->inherited_maps[i] = jit_map_ref(parent->inherited_maps[i - 1]);
}

struct space *space_fork(struct space *parent, pid_t child)
{
	struct space *space = NEW(struct space);
	origin_init_child(&space->origin, &parent->origin, child);
	space->regions = region_table_share(parent->regions);
	memcpy(space->tails, parent->tails, sizeof(space->tails));
	if (has_generated_code(parent))
		inherit_jit_maps(space, parent);
	return space;
}

void space_exec(struct space *space)
{
	forget_program(space);
	origin_exec(&space->origin);
}

void space_adopt(struct space *space, int maps_fd, int mem_fd)
{
	drop_fd(&space->origin.maps_fd);
	drop_fd(&space->origin.mem_fd);
	space->origin.maps_fd = maps_fd;
	space->origin.mem_fd = mem_fd;
}

int space_mem_fd(const struct space *space)
{
	return space->origin.mem_fd;
}

uint64_t space_maps_reads(const struct space *space)
{
	return space->maps_reads;
}

// Returns 0 or an errno value.
static int read_maps_text(struct space *space, struct buf *text)
{
	space->maps_reads++;
	int adopted = space->origin.maps_fd;
	CLEANUP(drop_fd)
	int opened = adopted < 0 ? proc_open(space->origin.pid, "maps", O_RDONLY) : -1;
	if (adopted < 0 ? opened < 0 : lseek(adopted, 0, SEEK_SET) < 0)
		return errno;
	int errnum = fd_read_all(adopted < 0 ? opened : adopted, MAX_MAPS_BYTES, text);
	return errnum || text->size ? errnum : ESRCH;
}

static enum metatrace_span maps_span(const struct space *space)
{
	return space->maps_reads ? METATRACE_MAPS_REPARSE : METATRACE_MAPS_PARSE;
}

static int replace_from_maps(struct space *space, bool keep_announced)
{
	enum metatrace_span span = maps_span(space);
	METATRACE_SCOPE(span);
	CLEANUP(buf_deinit) struct buf maps = { 0 };
	int errnum = read_maps_text(space, &maps);
	if (errnum)
		return errnum;
	struct region_table *old = take_ptr(&space->regions);
	struct mapped_range range;
	for (char *text = maps.data; maps_next_executable(&text, &range);) {
		const struct region_slot *slot = region_table_find(old, range.start, range.end);
		bool is_same = slot && region_covers(slot->region, &range) &&
			       !region_was_rewritten(slot->region);
		if (is_same)
			mapping_ref(&slot->region->mapping);
		region_table_put(&space->regions, is_same ? slot->region : region_create(&range),
				 is_same && slot->is_announced);
	}
	// An announced module that has left the maps stays until something takes its place.
	for (size_t i = 0; old && i < old->slots.count; i++) {
		const struct region_slot *slot = &old->slots.items[i];
		if (slot->is_announced &&
		    (keep_announced || !region_table_find(space->regions, slot->start, slot->end) ||
		     space_confirm(space, &slot->region->mapping)))
			region_table_put(&space->regions,
					 region_of(mapping_ref(&slot->region->mapping)), true);
	}
	region_table_release(old);
	return 0;
}

struct error *space_read_maps(struct space *space)
{
	int errnum = replace_from_maps(space, true);
	if (errnum)
		return error_from_errno(errnum, "cannot read the memory map of process %d",
					space->origin.pid);
	return NULL;
}

void space_reread_all(struct space *space)
{
	replace_from_maps(space, false);
}

// Neighbouring ranges of generated code merge in the maps file, so a known one may have grown.
static void fill_holes_in(struct space *space, struct mapped_range range)
{
	uint64_t end = range.end;
	while (range.start < end) {
		const struct region_slot *slot =
			region_table_find(space->regions, range.start, end);
		if (slot && range.inode)
			return;
		uint64_t next = slot ? slot->end : end;
		range.end = slot ? slot->start : end;
		if (range.start < range.end)
			region_table_put(&space->regions, region_create(&range), false);
		range.start = next;
	}
}

void space_fill_holes(struct space *space)
{
	enum metatrace_span span = maps_span(space);
	METATRACE_SCOPE(span);
	CLEANUP(buf_deinit) struct buf maps = { 0 };
	char *text = read_maps_text(space, &maps) ? NULL : maps.data;
	for (struct mapped_range range; maps_next_executable(&text, &range);)
		fill_holes_in(space, range);
}

void space_map(struct space *space, const struct mapped_range *range)
{
	if (range->start >= range->end)
		return;
	// JIT compilers announce the same pages again whenever they make them executable. A file
	// may have been rewritten under the same inode, so it is always opened anew.
	const struct region_slot *slot =
		region_table_find(space->regions, range->start, range->end);
	if (!slot || range->inode || !region_covers(slot->region, range))
		region_table_put(&space->regions, region_create(range), false);
}

void space_open_files(struct space *space)
{
	for (size_t i = 0; space->regions && i < space->regions->slots.count; i++)
		region_open(space->regions->slots.items[i].region, &space->origin);
}

const struct mapping *space_find(struct space *space, uint64_t address)
{
	const struct mapping *mapping = space_find_known(space, address);
	if (mapping || space->origin.maps_fd < 0 || monotonic_ns() < space->next_search_ns)
		return mapping;
	space_fill_holes(space);
	mapping = space_find_known(space, address);
	if (!mapping)
		space->next_search_ns = monotonic_ns() + SEARCH_PAUSE_NS;
	return mapping;
}

bool space_confirm(const struct space *space, const struct mapping *mapping)
{
	if (mapping->kind != MAPPING_FILE)
		return true;
	const struct build_id *id = mapping->image ? image_build_id(mapping->image) : NULL;
	size_t count = 0;
	const Elf64_Phdr *segments = id && id->size ? image_segments(mapping->image, &count) : NULL;
	for (size_t i = 0; i < count; i++) {
		if (segments[i].p_type != PT_NOTE)
			continue;
		struct image_bytes notes = image_bytes_at(mapping->image, segments[i].p_vaddr);
		size_t size = MIN(notes.size, segments[i].p_filesz);
		const uint8_t *found = size ? memmem(notes.data, size, id->bytes, id->size) : NULL;
		if (!found)
			continue;
		uint8_t loaded[BUILD_ID_MAX];
		uint64_t address = mapping->bias + notes.address + (uint64_t)(found - notes.data);
		return pread(space->origin.mem_fd, loaded, id->size, (off_t)address) == id->size &&
		       !memcmp(loaded, id->bytes, id->size);
	}
	return false;
}

struct jit_map *space_jit_map(struct space *space)
{
	if (!space->jit_map)
		space->jit_map = jit_map_create(&space->origin);
	return space->jit_map;
}

bool space_find_jit_symbol(struct space *space, uint64_t address, struct jit_symbol *symbol)
{
	bool found = jit_map_find(space_jit_map(space), address, symbol);
	for (size_t i = 0; !found && i < ARRAY_SIZE(space->inherited_maps); i++)
		found = space->inherited_maps[i] &&
			jit_map_find(space->inherited_maps[i], address, symbol);
	return found;
}

const char *space_jit_name(struct space *space, uint64_t address)
{
	struct jit_symbol symbol;
	return space_find_jit_symbol(space, address, &symbol) ? symbol.name : NULL;
}
