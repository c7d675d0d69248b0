// The dynamic symbols and relocations of the objects that the loader has mapped. Unlike dlsym(),
// looking a name up here allocates nothing when it fails, so it may be done inside an allocator.
#pragma once

#include <link.h>

#include "client/client.h"

struct loaded_object {
	const char *path; // Empty for the executable.
	uintptr_t bias;
	uintptr_t start, end;
	const Elf64_Phdr *segments;
	size_t segment_count;
	Elf64_Sym *symbols;
	const char *names;
	const uint32_t *gnu_hash;
	const Elf64_Rela *relocations[2]; // Of data, and of the PLT.
	size_t relocation_counts[2];
};

// Visits every object but the client, in the loader's order, until visit() returns true. Takes the
// loader's lock.
void loaded_objects_each(bool (*visit)(const struct loaded_object *object, void *context),
			 void *context);

static inline bool loaded_object_contains(const struct loaded_object *object, uintptr_t address)
{
	return address >= object->start && address < object->end;
}

// The object's own definition of a function, or NULL.
Elf64_Sym *loaded_object_symbol(const struct loaded_object *object, const char *name);
void *loaded_object_function(const struct loaded_object *object, const char *name);

// Visits each word that the loader fills with the address of a named symbol.
void loaded_object_each_slot(const struct loaded_object *object,
			     void (*visit)(const struct loaded_object *object, uintptr_t *slot,
					   const char *name));

// Changes one aligned word of the object, even on a read-only page.
void loaded_object_store(const struct loaded_object *object, uintptr_t *word, uintptr_t value);
