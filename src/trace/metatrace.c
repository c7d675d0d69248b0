#include "trace/metatrace.h"

#include "base/thread.h"

#include <unistd.h>

#define MAX_EVENTS (1 << 18)

atomic_bool metatrace_enabled;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct metatrace_batch pending;

static void add(struct metatrace_event event)
{
	event.tid = (uint32_t)gettid();
	LOCK_SCOPE(&lock);
	if (pending.events.count == MAX_EVENTS)
		pending.overran = true;
	else if (metatrace_is_on())
		VEC_PUSH(&pending.events, event);
}

void metatrace_add_span(enum metatrace_span span, uint64_t start_ns)
{
	add((struct metatrace_event){
		.id = span, .start_ns = start_ns, .duration_ns = boottime_ns() - start_ns });
}

void metatrace_add_counter(enum metatrace_counter counter, int64_t value)
{
	add((struct metatrace_event){ .id = counter,
				      .is_counter = true,
				      .start_ns = boottime_ns(),
				      .value = (int32_t)MIN(value, INT32_MAX) });
}

struct metatrace_batch metatrace_take(void)
{
	LOCK_SCOPE(&lock);
	struct metatrace_batch batch = pending;
	pending = (struct metatrace_batch){ 0 };
	return batch;
}

void metatrace_set_enabled(bool enabled)
{
	atomic_store_explicit(&metatrace_enabled, enabled, memory_order_relaxed);
	if (!enabled)
		free(metatrace_take().events.items);
}

const char *metatrace_event_name(const struct metatrace_event *event)
{
	if (event->is_counter)
		return event->id == METATRACE_HEAP_RING_BYTES ? "HEAP_RING_BYTES" : NULL;
	switch (event->id) {
	case METATRACE_HEAP_DRAIN:
		return "HEAP_DRAIN";
	case METATRACE_HEAP_UNWIND:
		return "HEAP_UNWIND";
	case METATRACE_HEAP_DUMP:
		return "HEAP_DUMP";
	default:
		return NULL;
	}
}
