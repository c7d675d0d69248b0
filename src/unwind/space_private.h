// The inside of an address space, for the other files of src/unwind.
#pragma once

#include "unwind/jit_map.h"
#include "unwind/region_table.h"
#include "unwind/unwind.h"

// What lies beyond a frame that starts a thread, as an earlier walk saw it.
struct stack_tail {
	uint64_t pc;
	uint64_t callers[2];
};

struct space {
	struct origin origin;
	struct region_table *regions;
	struct jit_map *jit_map; // NULL until generated code is met.
	// The ancestors' maps, nearest first, which name the code that was inherited from them.
	struct jit_map *inherited_maps[4];
	struct stack_tail tails[2]; // For the main thread, and for the others.
	uint64_t maps_reads;
	uint64_t next_search_ns; // After a search of the maps in vain, there is a pause.
};

// Like space_find(), but never reads the maps.
static inline const struct mapping *space_find_known(struct space *space, uint64_t address)
{
	const struct region_slot *slot = region_table_find(space->regions, address, address + 1);
	return slot ? region_open(slot->region, &space->origin) : NULL;
}

// Adds what the maps file shows in ranges where the space has nothing. All mappings stay valid.
void space_fill_holes(struct space *space);

// Makes the space agree with the maps file, even about announced modules.
void space_reread_all(struct space *space);

// Whether the process's memory shows that the mapping's file is still there.
bool space_confirm(const struct space *space, const struct mapping *mapping);

bool space_find_jit_symbol(struct space *space, uint64_t address, struct jit_symbol *symbol);
