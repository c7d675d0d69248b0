#include "heap/memory_records.h"

#include "memory/memory.h"

void memory_records_map(struct heap_profile *profile, const union record *record,
			struct allocation mapping)
{
	struct ledger *ledger = &profile->heap_by_id[WIRE_HEAP_MMAP]->ledger;
	mapping.address = record->alloc.address;
	bool is_anonymous = true;
	if (record->header.flags & RECORD_REMAPPED) {
		struct provisional *provisional =
			threads_provisional(&profile->threads, mapping.tid);
		is_anonymous = provisional->unmapped.pieces.count > 0;
		provisional->unmapped.pieces.count = 0;
	}
	if (is_anonymous)
		ledger_map(ledger, &mapping);
	else
		ledger_unmap(ledger, mapping.address, mapping.size, NULL);
	memory_process_note_range(profile->memory, mapping.address, mapping.size,
				  is_anonymous ? MEMORY_OWNER_PROGRAM : MEMORY_OWNER_NONE);
}

void memory_records_unmap(struct heap_profile *profile, const union record *record)
{
	const struct record_range *range = &record->range;
	memory_process_note_range(profile->memory, range->address, range->size, MEMORY_OWNER_NONE);
	struct heap *heap = profile->heap_by_id[WIRE_HEAP_MMAP];
	if (!heap)
		return;
	struct unmapped_range *unmapped = NULL;
	if (record->header.flags & RECORD_PROVISIONAL)
		unmapped = &threads_provisional(&profile->threads, record->header.tid)->unmapped;
	ledger_unmap(&heap->ledger, range->address, range->size, unmapped);
}

void memory_records_undo_unmap(struct heap_profile *profile, struct provisional *provisional)
{
	if (!provisional->unmapped.pieces.count)
		return;
	ledger_undo_unmap(&profile->heap_by_id[WIRE_HEAP_MMAP]->ledger, &provisional->unmapped);
	VEC_EACH(piece, &provisional->unmapped.pieces)
		memory_process_note_range(profile->memory, piece->start, piece->end - piece->start,
					  MEMORY_OWNER_PROGRAM);
	provisional->unmapped.pieces.count = 0;
}

void memory_records_note(struct heap_profile *profile, const union record *record)
{
	if (record->header.type == RECORD_ALLOCATOR) {
		heap_profile_publish(profile);
		memory_process_note_allocator(profile->memory, record->allocator.in_use_bytes,
					      record->allocator.resident_bytes);
		return;
	}
	enum memory_owner owner = MEMORY_OWNER_CAIRN;
	if (record->header.flags & RECORD_BY_ALLOCATOR)
		owner = MEMORY_OWNER_ALLOCATOR;
	else if (record->header.flags & RECORD_BY_PROGRAM)
		owner = MEMORY_OWNER_PROGRAM;
	memory_process_note_range(profile->memory, record->range.address, record->range.size,
				  owner);
}

void memory_records_read_now(struct heap_profile *profile)
{
	heap_profile_publish(profile);
	memory_process_read_now(profile->memory);
}
