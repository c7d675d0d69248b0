#include "traced/producer.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/loop.h"
#include "base/map.h"
#include "traced/address.h"
#include "traced/connection.h"

#define FIRST_RETRY_NS (100 * NS_PER_MS)
#define LONGEST_RETRY_NS (30 * NS_PER_S)
#define MAX_INSTANCES 1024

struct producer {
	const struct instance_host *host;
	const struct port_identity *identity;
	producer_observer *observer;
	void *context;
	bool retired;

	struct loop_timer retry;
	uint64_t retry_ns;
	char *last_failure;

	struct connection *connection; // NULL between attempts.
	bool registered;
	bool sync_pending;
	bool sync_wanted;     // Another, once the pending one is answered.
	struct map instances; // By traced's id.
};

static void notify(struct producer *producer, enum producer_event event, const struct error *why)
{
	producer->observer(producer->context, event, why);
}

static void finish_instances(struct producer *producer, const char *reason)
{
	MAP_EACH(entry, &producer->instances)
		instance_finish(entry->pointer, reason);
	map_deinit(&producer->instances);
}

static struct instance *set_up(struct producer *producer, const Ipc__Command__Instance *command)
{
	struct instance *instance = map_get_pointer(&producer->instances, command->instance_id);
	if (instance || producer->retired || producer->instances.count == MAX_INSTANCES)
		return instance;
	instance = instance_create(producer->host, producer->connection, command->config.data,
				   command->config.len);
	map_insert(&producer->instances, command->instance_id)->pointer = instance;
	return instance;
}

static void start(struct producer *producer, const Ipc__Command__Instance *command)
{
	struct instance *instance = set_up(producer, command);
	if (!instance)
		return;
	instance_start(instance);
	notify(producer, PRODUCER_STARTED, NULL);
}

static void stop(struct producer *producer, uint64_t id)
{
	struct instance *instance = map_get_pointer(&producer->instances, id);
	map_remove(&producer->instances, id);
	if (instance)
		instance_finish(instance, "traced stopped it");
	connection_acknowledge_stop(producer->connection, id);
	notify(producer, PRODUCER_STOPPED, NULL);
}

static void apply(struct producer *producer, const uint64_t *ids, size_t count,
		  void (*action)(struct instance *))
{
	for (size_t i = 0; i < count; i++) {
		struct instance *instance = map_get_pointer(&producer->instances, ids[i]);
		if (instance)
			action(instance);
	}
}

static void on_command(void *context, const Ipc__Command *command)
{
	struct producer *producer = context;
	const Ipc__Command__ClearIncrementalState *clear = command->clear_incremental_state;
	const Ipc__Command__Flush *flush = command->flush;
	if (command->setup_data_source) {
		set_up(producer, command->setup_data_source);
	} else if (command->start_data_source) {
		start(producer, command->start_data_source);
	} else if (command->stop_data_source) {
		stop(producer, command->stop_data_source->instance_id);
	} else if (flush) {
		apply(producer, flush->instance_ids, flush->n_instance_ids, instance_flush);
		connection_acknowledge_flush(producer->connection, flush->request_id);
	} else if (clear) {
		apply(producer, clear->instance_ids, clear->n_instance_ids,
		      instance_clear_incremental_state);
	}
}

static void on_synced(void *context)
{
	struct producer *producer = context;
	bool is_new = !producer->registered;
	producer->registered = true;
	producer->sync_pending = producer->sync_wanted;
	producer->sync_wanted = false;
	if (producer->sync_pending)
		connection_sync(producer->connection);
	if (is_new) {
		producer->retry_ns = FIRST_RETRY_NS;
		free(take_ptr(&producer->last_failure));
		notify(producer, PRODUCER_CONNECTED, NULL);
	}
	if (!producer->sync_pending)
		notify(producer, PRODUCER_SETTLED, NULL);
}

static void try_to_connect(void *data);

static void retry_later(struct producer *producer)
{
	if (producer->retired)
		return;
	loop_timer_start(producer->host->loop, &producer->retry, producer->retry_ns, 0,
			 try_to_connect, producer);
	producer->retry_ns = MIN(producer->retry_ns * 2, LONGEST_RETRY_NS);
}

static void note_failure(struct producer *producer, struct error *why)
{
	retry_later(producer);
	if (!producer->last_failure || strcmp(producer->last_failure, why->message) != 0) {
		free(producer->last_failure);
		producer->last_failure = xstrdup(why->message);
		notify(producer, PRODUCER_UNREACHABLE, why);
	}
	error_destroy(why);
}

static void on_lost(void *context, struct error *why)
{
	struct producer *producer = context;
	bool was_registered = producer->registered;
	finish_instances(producer, "traced went away");
	connection_destroy(take_ptr(&producer->connection));
	producer->registered = producer->sync_pending = producer->sync_wanted = false;
	if (was_registered || producer->retired) {
		retry_later(producer);
		notify(producer, PRODUCER_LOST, error_wrap(why, "lost traced"));
		error_destroy(why);
	} else {
		note_failure(producer, error_wrap(why, "cannot register at %s", traced_address()));
	}
}

static void try_to_connect(void *data)
{
	struct producer *producer = data;
	struct connection_observer observer = { on_synced, on_command, on_lost, producer };
	int socket;
	struct error *err = traced_connect(&socket);
	if (!err)
		err = connection_create(producer->host->loop, socket, producer->identity, observer,
					&producer->connection);
	producer->sync_pending = !err;
	if (err)
		note_failure(producer, err);
}

struct producer *producer_create(const struct instance_host *host,
				 const struct port_identity *identity, producer_observer *observer,
				 void *context)
{
	struct producer *producer = NEW(struct producer);
	*producer = (struct producer){ .host = host,
				       .identity = identity,
				       .observer = observer,
				       .context = context,
				       .retry_ns = FIRST_RETRY_NS };
	producer_settle(producer);
	return producer;
}

void producer_destroy(struct producer *producer)
{
	connection_destroy(producer->connection);
	free(producer->last_failure);
	free(producer);
}

bool producer_is_connected(const struct producer *producer)
{
	return producer->registered;
}

bool producer_is_profiling(const struct producer *producer)
{
	MAP_EACH(entry, &producer->instances) {
		if (instance_is_profiling(entry->pointer))
			return true;
	}
	return false;
}

void producer_dump(struct producer *producer)
{
	MAP_EACH(entry, &producer->instances)
		instance_dump(entry->pointer);
}

void producer_settle(struct producer *producer)
{
	if (producer->sync_pending) {
		producer->sync_wanted = true;
	} else if (producer->connection) {
		producer->sync_pending = true;
		connection_sync(producer->connection);
	} else if (!producer->retired) {
		loop_timer_start(producer->host->loop, &producer->retry, 0, 0, try_to_connect,
				 producer);
	}
}

bool producer_is_settled(const struct producer *producer)
{
	return producer->connection ? !producer->sync_pending : producer->retired;
}

void producer_retire(struct producer *producer, const char *reason)
{
	producer->retired = true;
	loop_timer_stop(producer->host->loop, &producer->retry);
	finish_instances(producer, reason);
	producer_settle(producer);
}
