// Follows the /tmp/perf-PID.map in which a process names the code that it generates.
//
// node and CPython write it as they go. A JVM writes it only at exit or on request, so a map can
// outlive its address space, to name frames later. Any thread may use one.
#pragma once

#include "unwind/jit_symbols.h"

struct jit_map;
struct origin;
struct space;

// The space's map, borrowed. The file need not exist yet.
struct jit_map *space_jit_map(struct space *space);

struct jit_map *jit_map_create(struct origin *origin);
struct jit_map *jit_map_ref(struct jit_map *map);
void jit_map_unref(struct jit_map *map); // Accepts NULL.

// Reads what has been added to the file, if that is due. The name lives as long as the map.
bool jit_map_find(struct jit_map *map, uint64_t address, struct jit_symbol *symbol);

// The same when the recording ends: the file is looked for once more, however recently it was
// found missing.
bool jit_map_find_at_last(struct jit_map *map, uint64_t address, struct jit_symbol *symbol);

// Whether lookups have found a file with any names in it.
bool jit_map_has_names(struct jit_map *map);
