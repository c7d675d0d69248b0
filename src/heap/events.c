#include "heap/events.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/thread.h"

// A worker begins and ends a script's short programs several at a time. One wake-up serves them.
#define GATHERING_NS NS_PER_MS

struct queued_event {
	struct queued_event *next;
	struct heap_event event;
};

void events_init(struct events *events, struct loop *loop, struct heap_observer observer)
{
	*events = (struct events){ .loop = loop,
				   .observer = observer,
				   .lock = PTHREAD_MUTEX_INITIALIZER,
				   .last_link = &events->first };
}

static struct queued_event *take_first(struct events *events)
{
	LOCK_SCOPE(&events->lock);
	struct queued_event *queued = events->first;
	if (queued)
		events->first = queued->next;
	if (!events->first)
		events->last_link = &events->first;
	return queued;
}

// One at a time, since a handler may stop the session and so come back here.
static void deliver(void *data)
{
	struct events *events = data;
	for (struct queued_event *queued; (queued = take_first(events));) {
		if (events->observer.event)
			events->observer.event(events->observer.context, &queued->event);
		error_destroy((struct error *)queued->event.problem);
		free((void *)queued->event.name);
		free(queued);
	}
}

static void deliver_soon(void *data)
{
	struct events *events = data;
	loop_timer_start(events->loop, &events->gathering, GATHERING_NS, 0, deliver, events);
}

static void enqueue(struct events *events, struct heap_event event, bool may_wait)
{
	struct queued_event *queued = NEW(struct queued_event);
	queued->event = event;
	queued->event.name = xstrdup(event.name ?: "");
	LOCK_SCOPE(&events->lock);
	if (!may_wait)
		loop_post(events->loop, deliver, events);
	else if (!events->first)
		loop_post(events->loop, deliver_soon, events);
	*events->last_link = queued;
	events->last_link = &queued->next;
}

void events_emit(struct events *events, struct heap_event event)
{
	enqueue(events, event, false);
}

void events_emit_unhurried(struct events *events, struct heap_event event)
{
	enqueue(events, event, true);
}

void events_finish(struct events *events)
{
	deliver(events);
	loop_cancel_posts(events->loop, events);
	loop_timer_stop(events->loop, &events->gathering);
}
