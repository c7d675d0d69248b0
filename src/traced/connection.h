// One connection to traced. The service drops a producer that leaves its socket unread for 10 ms,
// so a thread that does nothing else owns the socket and the shared memory. Commands are passed on
// to the loop, whose thread makes all the calls below.
#pragma once

#include "traced/port.h"

struct connection;
struct loop;
struct sink;

struct connection_observer {
	// The data sources are registered or, later, connection_sync() is answered.
	void (*synced)(void *context);
	void (*command)(void *context, const Ipc__Command *command);
	// The last call. It takes over the error, and may destroy the connection.
	void (*lost)(void *context, struct error *why);
	void *context;
};

// Takes over the socket, after an error too.
struct error *connection_create(struct loop *loop, int socket, const struct port_identity *identity,
				struct connection_observer observer, struct connection **ret);

// Drops what is still queued. Destroy its sinks first. Accepts NULL.
void connection_destroy(struct connection *connection);

// A chunk sink, for a data source that a command has set up.
struct sink *connection_create_sink(struct connection *connection, uint32_t target_buffer);

// These reach the service after everything that the sinks have flushed.
void connection_acknowledge_flush(struct connection *connection, uint64_t request_id);
void connection_acknowledge_stop(struct connection *connection, uint64_t instance_id);

// Asks to be told once the service has all that was sent, and its commands until then have been
// passed on. Only after a call of `synced`, and one at a time.
void connection_sync(struct connection *connection);
