// Gives each distinct run of bytes a number: 0, 1, 2 and so on in order of first sight. Use it for
// strings, or as a map with a struct or array for a key (zero the padding) beside a VEC of values.
// A zeroed one is empty. Not synchronised.
#pragma once

#include "base/map.h"
#include "base/vec.h"

#define INTERN_NONE UINT32_MAX

struct interned {
	const char *bytes; // 8-byte aligned, followed by a NUL, and never moved.
	uint32_t size;
};

struct interner {
	VEC(struct interned) entries; // By number.
	struct map numbers; // By hash; of two with one hash, the later takes the next free key.
	VEC(char *) blocks;
	char *room;
	size_t room_size;
};

void interner_deinit(struct interner *interner); // Leaves it empty. Also for CLEANUP().

// `added` may be NULL.
uint32_t intern(struct interner *interner, const void *bytes, size_t size, bool *added);
uint32_t intern_text(struct interner *interner, const char *text);

// INTERN_NONE if the bytes have no number.
uint32_t interner_find(const struct interner *interner, const void *bytes, size_t size);

static inline const char *interner_get(const struct interner *interner, uint32_t number)
{
	return interner->entries.items[number].bytes;
}
