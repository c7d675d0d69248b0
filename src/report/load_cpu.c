// CPU samples, and what their sequence's defaults say of them.
#include "base/clock.h"
#include "report/loader.h"

enum {
	DEFAULTS_TIMEBASE = 1,
	DEFAULTS_SETUP = 1000
};
enum {
	TIMEBASE_PERIOD = 1,
	TIMEBASE_FREQUENCY,
	TIMEBASE_TRACEPOINT,
	TIMEBASE_COUNTER,
	TIMEBASE_RAW_EVENT,
	TIMEBASE_NAME = 10,
	TIMEBASE_FIELDS,
};
enum {
	TRACEPOINT_NAME = 1
};
enum {
	COUNTER_CPU_CLOCK = 1,
	COUNTER_TASK_CLOCK = 3
};
enum {
	SETUP_EVENT = 1,
	SETUP_PERIOD_NS,
	SETUP_KERNEL_EXCLUDED = 5,
	SETUP_FIELDS,
};
enum {
	SAMPLE_PID = 2,
	SAMPLE_TID,
	SAMPLE_CALLSTACK,
	SAMPLE_RECORDS_LOST = 17,
	SAMPLE_SKIP_REASON,
	SAMPLE_PRODUCER_EVENT,
	SAMPLE_FIELDS,
	SAMPLE_DETAIL = 1000,
};
enum {
	DETAIL_WEIGHT = 1,
	DETAIL_EVENTS
};
enum {
	USAGE_CPU_TIME = 1,
	USAGE_THINNED
};

static const char *name_timebase(struct loader *loader, const struct field *timebase)
{
	struct field tracepoint = fields_find(&timebase[TIMEBASE_TRACEPOINT], TRACEPOINT_NAME);
	if (timebase[TIMEBASE_NAME].size)
		return loader_text(loader, &timebase[TIMEBASE_NAME]);
	if (tracepoint.size)
		return loader_text(loader, &tracepoint);
	if (timebase[TIMEBASE_RAW_EVENT].number)
		return "raw event";
	switch (timebase[TIMEBASE_COUNTER].value) {
	case 0:
	case COUNTER_CPU_CLOCK:
		return "cpu-clock";
	case COUNTER_TASK_CLOCK:
		return "task-clock";
	default:
		return "counter";
	}
}

static bool counts_time(const struct field *timebase)
{
	uint64_t counter = timebase[TIMEBASE_COUNTER].value;
	return !timebase[TIMEBASE_TRACEPOINT].number && !timebase[TIMEBASE_RAW_EVENT].number &&
	       (!counter || counter == COUNTER_CPU_CLOCK || counter == COUNTER_TASK_CLOCK);
}

static void choose_event(struct profile_cpu *cpu, const struct sequence *sequence)
{
	cpu->event = sequence->event;
	cpu->is_time = sequence->counts_time;
	cpu->frequency_hz = sequence->frequency_hz;
	cpu->kernel_excluded = sequence->kernel_excluded;
}

void load_cpu_defaults(struct loader *loader, struct sequence *sequence,
		       const struct field *message)
{
	struct field timebase[TIMEBASE_FIELDS], setup[SETUP_FIELDS];
	struct field timebase_message = fields_find(message, DEFAULTS_TIMEBASE);
	struct field setup_message = fields_find(message, DEFAULTS_SETUP);
	fields_collect(&timebase_message, timebase, TIMEBASE_FIELDS);
	fields_collect(&setup_message, setup, SETUP_FIELDS);

	bool is_time =
		setup_message.size ? setup[SETUP_PERIOD_NS].value != 0 : counts_time(timebase);
	uint64_t frequency = timebase[TIMEBASE_FREQUENCY].value;
	sequence->event = setup[SETUP_EVENT].size ? loader_text(loader, &setup[SETUP_EVENT])
						  : name_timebase(loader, timebase);
	sequence->period = timebase[TIMEBASE_PERIOD].value;
	if (setup[SETUP_PERIOD_NS].value)
		sequence->period = setup[SETUP_PERIOD_NS].value;
	else if (is_time && frequency)
		sequence->period = NS_PER_S / frequency;

	sequence->counts_time = is_time;
	sequence->frequency_hz = frequency;
	sequence->kernel_excluded = setup[SETUP_KERNEL_EXCLUDED].value != 0;

	struct profile_cpu *cpu = &loader->profile->cpu;
	cpu->recorded = true;
	if (!*cpu->event)
		choose_event(cpu, sequence);
	if (!strcmp(cpu->event, sequence->event))
		cpu->kernel_excluded |= sequence->kernel_excluded;
}

// An event that has only been counted gives way to one with stacks.
static bool is_event_shown(struct loader *loader, const struct sequence *sequence, bool has_stack)
{
	struct profile *profile = loader->profile;
	if (!sequence->event || !strcmp(sequence->event, profile->cpu.event))
		return true;
	if (!has_stack || loader->has_cpu_stacks)
		return false;
	profile->cpu.of_other_events += profile->cpu.without_stack;
	profile->cpu.without_stack = profile->cpu_samples.count = 0;
	choose_event(&profile->cpu, sequence);
	return true;
}

static void add_sample(struct loader *loader, struct sequence *sequence, const struct field *sample,
		       const struct field *detail, uint64_t time_ns)
{
	loader->profile->cpu.without_stack += !sample[SAMPLE_CALLSTACK].number;
	loader->has_cpu_stacks |= sample[SAMPLE_CALLSTACK].number != 0;
	uint64_t weight = MIN(fields_find(detail, DETAIL_WEIGHT).value, UINT32_MAX);
	uint64_t events = fields_find(detail, DETAIL_EVENTS).value;
	weight = MAX(weight, 1);
	if (!events && __builtin_mul_overflow(sequence->period, weight, &events))
		events = UINT64_MAX;
	if (!loader_admit(loader, events | weight))
		return;
	loader_see_time(loader, time_ns);
	uint32_t stack = 0;
	if (sample[SAMPLE_CALLSTACK].number)
		stack = loader_stack(loader, sequence, sample[SAMPLE_CALLSTACK].value);
	else if (!loader->options->without_stacks)
		stack = stack_reader_marker(&loader->stacks, "[no stack]");
	VEC_PUSH(&loader->profile->cpu_samples,
		 (struct profile_cpu_sample){
			 .time_ns = time_ns,
			 .thread = loader_task(loader, (int32_t)sample[SAMPLE_PID].value,
					       (int32_t)sample[SAMPLE_TID].value),
			 .stack = stack,
			 .count = 1,
			 .weight = weight,
			 .events = events,
		 });
	load_history_bound_samples(loader);
}

static bool is_reading(const struct field *sample)
{
	return !sample[SAMPLE_PID].number && !sample[SAMPLE_CALLSTACK].number &&
	       !sample[SAMPLE_RECORDS_LOST].number && !sample[SAMPLE_SKIP_REASON].number &&
	       !sample[SAMPLE_PRODUCER_EVENT].number;
}

void load_cpu_sample(struct loader *loader, struct sequence *sequence, const struct field *message,
		     uint64_t time_ns)
{
	struct profile_cpu *cpu = &loader->profile->cpu;
	struct field sample[SAMPLE_FIELDS] = { 0 }, detail = { 0 };
	struct fields fields = fields_in(message);
	for (struct field field; fields_next(&fields, &field);) {
		if (field.number < SAMPLE_FIELDS)
			sample[field.number] = field;
		else if (field.number == SAMPLE_DETAIL)
			detail = field;
	}
	if (fields.malformed)
		loader->profile->damaged_records++;
	else if (is_reading(sample))
		cpu->readings++;
	else if (!is_event_shown(loader, sequence, sample[SAMPLE_CALLSTACK].number))
		cpu->of_other_events++;
	else if (sample[SAMPLE_RECORDS_LOST].number)
		cpu->lost += MIN(sample[SAMPLE_RECORDS_LOST].value, UINT32_MAX);
	else if (sample[SAMPLE_PRODUCER_EVENT].number)
		cpu->hit_guardrail = true;
	else if (sample[SAMPLE_SKIP_REASON].number)
		cpu->skipped[MIN(sample[SAMPLE_SKIP_REASON].value, CPU_SKIP_OTHER)]++;
	else
		add_sample(loader, sequence, sample, &detail, time_ns);
}

void load_cpu_usage(struct loader *loader, struct sequence *sequence, const struct field *message)
{
	sequence->cpu_used_ns = fields_find(message, USAGE_CPU_TIME).value;
	loader->profile->cpu.thinned |= fields_find(message, USAGE_THINNED).value != 0;
}
