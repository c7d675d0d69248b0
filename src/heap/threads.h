// What the engine knows of one program's threads: their names until a dump has taken them, and what
// each may still take back. Thread ids are those of the program's pid namespace unless said.
#pragma once

#include "base/map.h"
#include "heap/dump.h"

// A thread's last provisional free or unmapping.
struct provisional {
	struct ledger *freed_from; // NULL if there is no free to take back.
	struct freed_block freed;
	struct unmapped_range unmapped;
	bool recent; // Used since the last sweep.
};

struct threads {
	pid_t pid;		// The engine's name for the process.
	bool in_namespace;	// Its thread ids are not the engine's.
	struct map engine_tids; // Only then, and only of threads that were found in time.
	struct map provisionals;
	thread_name_list undumped;
};

void threads_deinit(struct threads *threads);

// An empty name is looked up.
void threads_note(struct threads *threads, pid_t tid, const char *name);

// The id as the engine and the CPU source see it, or else the one given.
pid_t threads_engine_tid(const struct threads *threads, pid_t tid);

// Moves names into the dump, and gives its rows the engine's thread ids.
void threads_fill_dump(struct threads *threads, struct dump *dump);

struct provisional *threads_provisional(struct threads *threads, pid_t tid);

// Forgets the provisional records that are older than the previous sweep.
void threads_sweep(struct threads *threads);

size_t threads_memory_bytes(const struct threads *threads);

// The last number in the NSpid field of /proc/ID/status, or the id itself.
pid_t innermost_id(pid_t id);
