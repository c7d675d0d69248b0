// The engine's place in the run directory: its sockets, and its slot in the page that dormant
// clients watch. Also what a process's maps tell of its client. For the main thread.
#pragma once

#include "heap/sockets.h"
#include "wire/wanted.h"

#include <sys/types.h>

struct run_directory {
	struct wanted_claim claim;
	struct sockets sockets;
	ino_t page_inode;
};

// `socket` is as for heap_service_open_run_directory().
struct error *run_directory_open(int socket, struct run_directory **ret);
void run_directory_close(struct run_directory *directory); // Accepts NULL.

// Completes the slot with this engine's contact, and has clients look at it.
struct error *run_directory_publish(const struct run_directory *directory,
				    struct wanted_slot *slot);

struct client_traces {
	bool loaded;
	bool watches_page;
	pid_t other_engine; // That has its heap now, or 0.
};

// The directory may be NULL.
struct client_traces client_traces_of(const struct run_directory *directory, pid_t pid);

// The other engine's command and pid, such as "cairn record (pid 4242)", or NULL. The caller frees
// it.
char *client_describe_other_engine(pid_t pid);
