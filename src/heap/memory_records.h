// The records about a program's address space: those of the mmap heap, and those that only the
// memory source wants.
#pragma once

#include "heap/profile.h"

// A RECORD_ALLOC in WIRE_HEAP_MMAP, which must be on.
void memory_records_map(struct heap_profile *profile, const union record *record,
			struct allocation mapping);
void memory_records_unmap(struct heap_profile *profile, const union record *record);
void memory_records_undo_unmap(struct heap_profile *profile, struct provisional *provisional);

// RECORD_ALLOCATOR and RECORD_OWN_MEMORY.
void memory_records_note(struct heap_profile *profile, const union record *record);

// While the program waits.
void memory_records_read_now(struct heap_profile *profile);
