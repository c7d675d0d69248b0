// One of traced's producers: keeps a connection up, and carries out the commands that come over it.
// It tries to connect after 100 ms, doubling to 30 s, and forgets everything when it loses the
// connection. For the loop's thread.
#pragma once

#include "traced/instance.h"
#include "traced/port.h"

struct producer;

enum producer_event {
	PRODUCER_UNREACHABLE, // The first of a run of failed attempts, or one for a new reason.
	PRODUCER_CONNECTED,
	PRODUCER_LOST,
	PRODUCER_SETTLED,
	PRODUCER_STARTED, // An instance has.
	PRODUCER_STOPPED,
};

// `why` is set for UNREACHABLE and LOST, and valid during the call.
typedef void producer_observer(void *context, enum producer_event event, const struct error *why);

// The first attempt is made from the loop.
struct producer *producer_create(const struct instance_host *host,
				 const struct port_identity *identity, producer_observer *observer,
				 void *context);

// Retire it first.
void producer_destroy(struct producer *producer);

bool producer_is_connected(const struct producer *producer);
bool producer_is_profiling(const struct producer *producer);

// Has every heap dumped.
void producer_dump(struct producer *producer);

// The producer is settled again once it is connected, traced has everything sent before this call,
// and the commands that traced had issued by then have been carried out.
void producer_settle(struct producer *producer);
bool producer_is_settled(const struct producer *producer);

// Finishes all instances, starts no more, and settles. Without a connection it is settled at once.
void producer_retire(struct producer *producer, const char *reason);
