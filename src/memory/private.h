// What source.c, which decides when to read, and process.c, which reads, share.
#pragma once

#include "base/map.h"
#include "base/thread.h"
#include "memory/oom.h"
#include "memory/reading.h"
#include "trace/packet.h"

#include <stdatomic.h>

// What the heap source has said of a process.
struct client_facts {
	bool connected;
	bool from_startup;
	bool has_live;
	int mem_fd;
	owner_map owners;
	uint64_t malloc_live, named_heaps_live;
	bool has_unseen;
	uint64_t unseen_bytes; // In blocks that are older than the client.
	uint64_t allocator_resident;
	uint64_t live_at_figures; // malloc_live when the allocator gave those two.
	bool has_split;
	uint64_t allocator_part; // In the last split.
	uint64_t allocator_asked_ns;
};

struct memory_process {
	struct memory_source *source;
	pid_t pid;
	uint64_t followed_ns;
	atomic_uint references;

	// The source's thread sets this, and reads once the ledger has caught up with the program.
	atomic_bool awaits_ledger;
	_Atomic uint64_t due_ns;

	pthread_mutex_t lock; // Never held during a read of /proc.
	struct client_facts facts;

	// Under the source's lock.
	uint64_t resident;
	struct oom_group group;

	// The source's thread's own.
	struct memory_counters written;
	uint64_t written_ns;
	bool owes_split;
	uint64_t split_ns, split_resident, split_live;
};

struct memory_source {
	struct sink *sink;
	pthread_t thread;

	pthread_mutex_t lock;
	pthread_cond_t wake;
	struct map processes; // By pid; each holds a reference.
	uint64_t wake_ns;     // When the thread means to look next.
	bool stopping;
	struct oom_watch oom;
	// The machine's count of kills when one was last put down to a process.
	uint64_t oom_blamed;

	pthread_mutex_t write_lock;
	struct sequence *sequence; // Opened on first use.

	uint64_t next_split_ns; // The thread's own.
};

struct memory_process *memory_process_create(struct memory_source *source, pid_t pid);
void memory_process_unref(struct memory_process *process); // Accepts NULL.

// These write a packet; the second only if the process has a client and can be read.
void memory_process_write_counters(struct memory_process *process,
				   const struct memory_counters *counters);
void memory_process_write_split(struct memory_process *process);

void memory_source_write(struct memory_source *source, const Trace__Packet *packet, bool flush);
void memory_source_wake_by(struct memory_source *source, uint64_t time_ns);
