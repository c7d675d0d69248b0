// The heap source's shared half, one for each engine: the sockets that clients connect to, the
// page in the run directory, the workers that drain rings, and the rule tables.
//
// Call everything here and in heap/session.h on the thread that runs the loop. Threads are started
// when first needed, so an idle service uses no CPU.
#pragma once

#include "base/error.h"

#include <sys/types.h>

struct heap_listener;
struct heap_service;
struct loop;

// What one user's programs may take of the engine, over all recordings. They do not apply to root,
// to the engine's own user or to a started tree. A field left 0 has its default.
struct heap_user_limits {
	uint32_t handshakes;   // Connections that have not yet said hello: 64.
	uint32_t processes;    // 512.
	uint64_t memory_bytes; // Rings and ledgers: a quarter of the machine's memory.
};

struct heap_service_options {
	struct heap_user_limits user_limits;
	unsigned workers; // At most this many; 0 sizes the pool to the machine.
};

// The options may be NULL.
struct heap_service *heap_service_create(struct loop *loop,
					 const struct heap_service_options *options);

// Every session must have been destroyed. Accepts NULL.
void heap_service_destroy(struct heap_service *service);

// Serves a private listener, and owns it from now on. A client that no session wants is turned
// away.
void heap_service_add_listener(struct heap_service *service, struct heap_listener *listener);

// Makes the service reachable by dormant clients through the run directory, which it creates if
// need be. Sessions that have pids, names or `all` need this. Several engines may share a
// directory. `socket` is a listening socket from socket activation, which the service takes over,
// or -1 to make one. Calling it again does nothing.
struct error *heap_service_open_run_directory(struct heap_service *service, int socket);

enum heap_client_state {
	HEAP_CLIENT_ABSENT,	 // No libcairn.so in the process, or its maps cannot be read.
	HEAP_CLIENT_UNREACHABLE, // Loaded, but it does not watch this engine's run directory.
	HEAP_CLIENT_DORMANT,	 // Watches the page: it connects once a session wants it and it
				 // allocates.
	HEAP_CLIENT_BUSY, // A recording has its heap, and sessions that want it report REJECTED.
};

enum heap_client_state heap_service_probe(const struct heap_service *service, pid_t pid);
