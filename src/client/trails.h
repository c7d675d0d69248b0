// A walk is slow because each load waits for the one before. A trail lists the stack words that an
// earlier walk from the same place depended on. They can all be loaded at once, and if none has
// changed, neither has the walk's result.
#pragma once

#include "client/readable.h"

enum {
	TRAIL_COUNT = 1024,
	TRAIL_MARKS = 131, // An odd number of cache lines in all, so that trails use every set.
};

// A mark is `kind << ADDRESS_BITS | value`.
enum trail_mark {
	MARK_MODULE,   // A return address in an unloadable module. The next word sums that up.
	MARK_START_FP, // What the frame pointer was at the start.
	MARK_STACK,    // And above: the word that lies so many words up from the red zone's bottom.
};

// Threads and signal handlers share it. Nobody waits: a busy trail is passed over.
struct trail {
	_Alignas(64) _Atomic uint32_t version; // Odd while it is being written.
	_Atomic uint16_t mark_count, frame_count;
	_Atomic uint64_t pc, sp; // Where it starts. A pc of 0 if it leads nowhere.
	_Atomic uint64_t last_sp;
	_Atomic uint64_t key;
	_Atomic uint64_t marks[TRAIL_MARKS];
};

struct walk_result;
struct module;

// Returns NULL if a trail gives the walk's result, and otherwise the trail to lay anew. It reads
// only such stack words as the walk would.
struct trail *trails_recall(struct session *session, const struct caller *start,
			    struct walk_result *result_ret);

struct trail_writer {
	struct trail *trail;
	uint64_t origin; // The address that a mark of kind 0 would stand for.
	uint64_t flaws;	 // Not 0 once something could not be noted.
	uint32_t mark_count;
	uint32_t version;
};

// Returns false if the trail is busy.
bool trail_begin(struct trail_writer *writer, struct trail *trail, const struct caller *start);
// For a complete stack only; set `flaws` for any other.
void trail_end(struct trail_writer *writer, const struct caller *start, uint64_t last_sp,
	       struct walk_result result);

static inline void trail_put(struct trail_writer *writer, uint64_t word)
{
	if (LIKELY(writer->mark_count < TRAIL_MARKS))
		atomic_store_explicit(&writer->trail->marks[writer->mark_count], word,
				      memory_order_release);
	writer->mark_count++;
}

static inline void trail_note(struct trail_writer *writer, uint64_t kind, uint64_t value)
{
	writer->flaws |= value >> ADDRESS_BITS | kind >> (64 - ADDRESS_BITS);
	trail_put(writer, kind << ADDRESS_BITS | value);
}

static inline void trail_note_word(struct trail_writer *writer, uint64_t address, uint64_t value)
{
	uint64_t kind = (address - writer->origin) / sizeof(uint64_t);
	writer->flaws |= (address - writer->origin) % sizeof(uint64_t) | (kind < MARK_STACK);
	trail_note(writer, kind, value);
}

void trail_note_module(struct trail_writer *writer, uint64_t pc, const struct module *module);
