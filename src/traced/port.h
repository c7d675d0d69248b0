// The producer's side of Perfetto's IPC: bytes in, bytes out. It does no input or output itself.
//
// It binds to the service, introduces the producer, asks for commands and registers the data
// sources, in the order that also serves a recording that is already running.
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "ipc.pb-c.h"

// With its length prefix.
#define PORT_MAX_FRAME_BYTES (128 * KIB)

struct port_source {
	const char *name;
	bool clears_incremental_state;
};

// Borrowed for as long as the port lives.
struct port_identity {
	const char *producer_name;
	const struct port_source *sources;
	size_t source_count;
};

enum port_method {
	PORT_INITIALIZE_CONNECTION,
	PORT_GET_ASYNC_COMMAND,
	PORT_REGISTER_DATA_SOURCE,
	PORT_COMMIT_DATA,
	PORT_NOTIFY_STOPPED,
	PORT_SYNC,
	PORT_METHOD_COUNT,
};

struct port_handler {
	// The service has taken in the data sources or, later, answered port_sync().
	void (*synced)(void *context);
	// Takes over the command.
	struct error *(*command)(void *context, Ipc__Command *command);
	void *context;
};

struct port {
	struct buf output; // To be sent. The caller removes what it has sent.
	struct buf input;  // The start of a frame.
	const struct port_identity *identity;
	struct port_handler handler;
	uint64_t last_request;
	uint64_t commands_request;
	uint64_t sync_request;
	bool bound;
	uint32_t service_id;
	uint32_t method_ids[PORT_METHOD_COUNT];
};

void port_init(struct port *port, const struct port_identity *identity,
	       struct port_handler handler);
void port_deinit(struct port *port);

// Takes any piece of the stream. After an error the connection is of no more use.
struct error *port_receive(struct port *port, const void *bytes, size_t size);

// These are for after the first call of the handler. The service answers a commit once it has freed
// the chunks, so the arrival of any input is the time to look for room again.
void port_commit(struct port *port, const Ipc__CommitData *commit);
void port_notify_stopped(struct port *port, uint64_t instance_id);
void port_sync(struct port *port);
