// Sorts a process's addresses by what they are for. The client has named the owners of what was
// mapped through mmap(). glibc maps its arenas, large blocks and thread stacks directly, so those
// are recognised by their headers.
#pragma once

#include "memory/owners.h"
#include "memory/pages.h"

enum area {
	AREA_ALLOCATOR,
	AREA_MAPPINGS,
	AREA_STACKS,
	AREA_GLOBALS,
	AREA_CAIRN,
	AREA_UNKNOWN,
	AREA_CAIRN_CODE,
	AREA_COUNT,
};

struct layout {
	span_list areas[AREA_COUNT]; // Code and read-only files are in none.
	uint64_t mappings_reserved;  // Inaccessible ones included.
};

struct layout_input {
	const char *maps; // The text of /proc/PID/maps; may be anything.
	const owner_map *owners;
	int pagemap_fd;
	int mem_fd; // Or -1.
};

void layout_init(struct layout *layout, const struct layout_input *input);
void layout_deinit(struct layout *layout);
