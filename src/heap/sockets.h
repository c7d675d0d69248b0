// The sockets at which an engine listens, with the contact that leads clients to them.
#pragma once

#include "base/error.h"
#include "wire/handshake.h"

enum {
	MAX_LISTENING_SOCKETS = 2
};

struct sockets {
	struct wire_contact contact;
	size_t address_count;
	int fds[MAX_LISTENING_SOCKETS];
	size_t count;
	char *path; // Of the socket that this engine made in the file system, or NULL.
};

// A private listener's insides.
struct heap_listener {
	struct sockets sockets;
	char *environment[2];
};

// Starts with a fresh token and one abstract socket.
struct error *sockets_init(struct sockets *sockets);

// Adds a socket that anyone may connect to, for programs in another network namespace. Returns
// false if there can be none at that path.
bool sockets_add_path(struct sockets *sockets, const char *path);

// Takes over a socket that is already listening.
struct error *sockets_add_inherited(struct sockets *sockets, int fd);

// Removes the socket from the file system.
void sockets_unlink(const struct sockets *sockets);

void sockets_deinit(struct sockets *sockets);

// For the engine that has served a private listener: removes its file, and any that engines which
// were killed have left beside it.
void heap_listener_remove_files(const struct heap_listener *listener);
