// One data source of one of traced's recordings, from its set-up to its stop. For the loop's
// thread.
//
// An instance whose config is bad, or that cannot start, says why in the log and in the trace, and
// otherwise behaves like any other, so that traced never waits for it.
#pragma once

#include "base/error.h"

struct connection;
struct instance;

// What the daemon lends to its instances.
struct instance_host {
	struct loop *loop;
	struct heap_service *heap_service;
	struct guest *guest; // NULL in the central daemon.
	bool attach;
	bool quiet;
};

// The config is an encoded DataSourceConfig. The host and the connection outlive the instance.
struct instance *instance_create(const struct instance_host *host, struct connection *connection,
				 const void *config, size_t config_size);
void instance_start(struct instance *instance);

// Whether a heap or CPU source is running in it.
bool instance_is_profiling(const struct instance *instance);

void instance_flush(struct instance *instance);
void instance_dump(struct instance *instance);
void instance_clear_incremental_state(struct instance *instance);

// Sends its last packets on their way, and frees it.
void instance_finish(struct instance *instance, const char *reason);
