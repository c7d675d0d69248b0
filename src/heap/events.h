// Carries a session's events from any thread to its observer on the main thread, in order.
#pragma once

#include "base/loop.h"
#include "heap/session.h"

#include <pthread.h>

struct events {
	struct loop *loop;
	struct heap_observer observer;
	struct loop_timer gathering;
	pthread_mutex_t lock;
	struct queued_event *first, **last_link;
};

void events_init(struct events *events, struct loop *loop, struct heap_observer observer);

// Copies the name, which may be NULL, and takes over the problem.
void events_emit(struct events *events, struct heap_event event);
// The same for one that may wait a moment for others.
void events_emit_unhurried(struct events *events, struct heap_event event);

// On the main thread, once no other emits: delivers what is pending.
void events_finish(struct events *events);
