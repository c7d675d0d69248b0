// Who mapped which addresses of a process, as far as its client has said. Not synchronised.
#pragma once

#include "base/vec.h"
#include "memory/memory.h"

// Past this, new ranges stay unowned. The kernel allows a process 65,530 mappings by default.
#define OWNERS_MAX_RANGES (1 << 17)

struct owned_range {
	uint64_t start, end;
	enum memory_owner owner;
};

// Disjoint, with neighbours of one owner joined. The highest comes first, since the kernel hands
// out addresses downwards and so most changes are at the end. A zeroed one is empty.
typedef VEC(struct owned_range) owner_map;

void owner_map_set(owner_map *map, uint64_t start, uint64_t size, enum memory_owner owner);

// The owner of address. *end is where that answer stops holding.
enum memory_owner owner_map_find(const owner_map *map, uint64_t address, uint64_t *end);
