// Changes many words of a loaded object with few system calls, which are slow under ptrace. Only
// the thread that holds the loader's lock may edit.
#pragma once

#include "client/loaded_object.h"

struct object_range {
	uintptr_t start, end;
};

// The pages that the loader made read-only after relocating them.
struct object_range object_relro(const struct loaded_object *object);

// Only the bias and the symbols are filled in.
struct loaded_object object_of_map(const struct link_map *map);

// 0 if the object has no GNU hash table.
size_t object_symbol_count(const struct loaded_object *object);

// Stores the value unless the program has just changed the word. Pages stay writable until
// object_edit_finish().
void object_edit(const struct loaded_object *object, uintptr_t *word, uintptr_t old,
		 uintptr_t value);
void object_edit_finish(void);
