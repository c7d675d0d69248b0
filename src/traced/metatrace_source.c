#include "traced/metatrace_source.h"

#include "base/loop.h"
#include "trace/metatrace.h"
#include "trace/packet.h"

#define COLLECT_PERIOD_NS (100 * NS_PER_MS)

struct metatrace_source {
	struct loop *loop;
	struct sequence *sequence;
};

// The engine has one buffer of events, so its readers are one list too.
static VEC(struct metatrace_source *) sources;
static struct loop_timer timer;

static void write_event(const struct metatrace_event *event, bool overran)
{
	Trace__Metatrace record = TRACE__METATRACE__INIT;
	char *name = (char *)metatrace_event_name(event);
	PB_SET(&record, thread_id, event->tid);
	PB_SET_NONZERO(&record, has_overruns, overran);
	if (event->is_counter) {
		record.counter_name = name;
		PB_SET_NONZERO(&record, counter_id, name ? 0 : event->id);
		PB_SET(&record, counter_value, event->value);
	} else {
		record.event_name = name;
		PB_SET_NONZERO(&record, event_id, name ? 0 : event->id);
		PB_SET(&record, event_duration_ns, event->duration_ns);
	}
	Trace__Packet packet = TRACE__PACKET__INIT;
	PB_SET(&packet, timestamp, event->start_ns);
	packet.perfetto_metatrace = &record;
	VEC_EACH(source, &sources)
		packet_write((*source)->sequence, &packet);
}

static void collect(void *unused)
{
	(void)unused;
	struct metatrace_batch batch = metatrace_take();
	VEC_EACH(event, &batch.events)
		write_event(event, batch.overran && event == &VEC_LAST(&batch.events));
	VEC_FREE(&batch.events);
}

struct metatrace_source *metatrace_source_start(struct loop *loop, struct sink *sink)
{
	collect(NULL);
	struct metatrace_source *source = NEW(struct metatrace_source);
	*source = (struct metatrace_source){ loop, sequence_open(sink) };
	VEC_PUSH(&sources, source);
	metatrace_set_enabled(true);
	loop_timer_start(loop, &timer, COLLECT_PERIOD_NS, COLLECT_PERIOD_NS, collect, NULL);
	return source;
}

void metatrace_source_flush(struct metatrace_source *source)
{
	collect(NULL);
	sequence_flush(source->sequence);
}

void metatrace_source_stop(struct metatrace_source *source)
{
	collect(NULL);
	for (size_t i = sources.count; i--;) {
		if (sources.items[i] == source)
			VEC_SWAP_REMOVE(&sources, i);
	}
	if (!sources.count) {
		metatrace_set_enabled(false);
		loop_timer_stop(source->loop, &timer);
		VEC_FREE(&sources);
	}
	sequence_close(source->sequence);
	free(source);
}
