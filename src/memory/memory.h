// Records where each process's resident memory is: Perfetto's memory counters over time, and a
// split of the total by owner (proto/memory.proto).
//
// A source has one thread, which reads /proc. It never reads smaps, which holds a process's
// address-space lock while the kernel walks its page tables, but a bounded part of pagemap.
//
// The recording starts and stops the source. The heap source tells it what only the client knows;
// a process that it says nothing about gets the counters alone.
#pragma once

#include "base/error.h"

#include <sys/types.h>

struct sink;
struct memory_source;
struct memory_process;

// These two belong to the main thread. Stop after the heap source has released its processes and
// before the sink closes: it takes a last reading, writes what is pending and frees the source.
struct error *memory_source_start(struct sink *sink, struct memory_source **ret);
void memory_source_stop(struct memory_source *source);

// All that follows may be called from any thread, and does nothing when given NULL.

// Follows a process until it ends. Cheap: one that lives for a few milliseconds is never read.
void memory_source_follow(struct memory_source *source, pid_t pid);

// Says how a process ended, as waitpid() gave it. After SIGKILL the source records whether the
// out-of-memory killer was at work.
void memory_source_note_exit(struct memory_source *source, pid_t pid, int wait_status);

// Follows one generation of a process that has a client. mem_fd is its /proc/PID/mem, or -1; it
// is borrowed until memory_process_release(). from_startup: the client has seen every allocation
// and mapping that the process holds, which is not so in a forked child.
struct memory_process *memory_process_open(struct memory_source *source, pid_t pid, int mem_fd,
					   bool from_startup);
void memory_process_release(struct memory_process *process);

enum memory_owner {
	MEMORY_OWNER_NONE,	// Unmapped, or replaced by a mapping of a file.
	MEMORY_OWNER_PROGRAM,	// In the mmap heap.
	MEMORY_OWNER_ALLOCATOR, // Mapped by jemalloc, tcmalloc or mimalloc to serve malloc().
	MEMORY_OWNER_CAIRN,
};

// Gives a range of addresses a new owner. Call it for each mapping record, in order.
void memory_process_note_range(struct memory_process *process, uint64_t start, uint64_t size,
			       enum memory_owner owner);

// The ledger's estimates of live bytes: in libc.malloc, and in all of the program's named heaps.
// Call it after each batch of records; it does not block.
void memory_process_note_live(struct memory_process *process, uint64_t malloc_bytes,
			      uint64_t named_heap_bytes);

// Whether to ask the client for the allocator's own figures now. They are needed only where older
// blocks are unknown.
bool memory_process_wants_allocator(struct memory_process *process);

// Those figures, or 0 where the allocator has none: bytes in use, and bytes it keeps resident.
void memory_process_note_allocator(struct memory_process *process, uint64_t in_use_bytes,
				   uint64_t resident_bytes);

// Takes a reading now, on the calling thread, in a few milliseconds at most. For the moments at
// which the program waits: a named snapshot, and its exit.
void memory_process_read_now(struct memory_process *process);
