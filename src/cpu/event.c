#include "cpu/event.h"

#include "base/alloc.h"
#include "base/text.h"
#include "cpu/pmu.h"

#include <inttypes.h>
#include <linux/perf_event.h>
#include <strings.h>

#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name
#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name

static const struct counter {
	const char *name, *alias;
	uint32_t type, config;
} counters[] = {
	[CPU_COUNTER_CPU_CLOCK] = { "cpu-clock", NULL, SOFTWARE(CPU_CLOCK) },
	[CPU_COUNTER_PAGE_FAULTS] = { "page-faults", "faults", SOFTWARE(PAGE_FAULTS) },
	[CPU_COUNTER_TASK_CLOCK] = { "task-clock", NULL, SOFTWARE(TASK_CLOCK) },
	[CPU_COUNTER_CONTEXT_SWITCHES] = { "context-switches", "cs", SOFTWARE(CONTEXT_SWITCHES) },
	[CPU_COUNTER_CPU_MIGRATIONS] = { "cpu-migrations", "migrations", SOFTWARE(CPU_MIGRATIONS) },
	[CPU_COUNTER_MINOR_FAULTS] = { "minor-faults", NULL, SOFTWARE(PAGE_FAULTS_MIN) },
	[CPU_COUNTER_MAJOR_FAULTS] = { "major-faults", NULL, SOFTWARE(PAGE_FAULTS_MAJ) },
	[CPU_COUNTER_ALIGNMENT_FAULTS] = { "alignment-faults", NULL, SOFTWARE(ALIGNMENT_FAULTS) },
	[CPU_COUNTER_EMULATION_FAULTS] = { "emulation-faults", NULL, SOFTWARE(EMULATION_FAULTS) },
	[CPU_COUNTER_CYCLES] = { "cycles", "cpu-cycles", HARDWARE(CPU_CYCLES) },
	[CPU_COUNTER_INSTRUCTIONS] = { "instructions", NULL, HARDWARE(INSTRUCTIONS) },
	[CPU_COUNTER_CACHE_REFERENCES] = { "cache-references", NULL, HARDWARE(CACHE_REFERENCES) },
	[CPU_COUNTER_CACHE_MISSES] = { "cache-misses", NULL, HARDWARE(CACHE_MISSES) },
	[CPU_COUNTER_BRANCHES] = { "branches", "branch-instructions",
				   HARDWARE(BRANCH_INSTRUCTIONS) },
	[CPU_COUNTER_BRANCH_MISSES] = { "branch-misses", NULL, HARDWARE(BRANCH_MISSES) },
	[CPU_COUNTER_BUS_CYCLES] = { "bus-cycles", NULL, HARDWARE(BUS_CYCLES) },
	[CPU_COUNTER_STALLED_FRONTEND] = { "stalled-cycles-frontend", "idle-cycles-frontend",
					   HARDWARE(STALLED_CYCLES_FRONTEND) },
	[CPU_COUNTER_STALLED_BACKEND] = { "stalled-cycles-backend", "idle-cycles-backend",
					  HARDWARE(STALLED_CYCLES_BACKEND) },
	[CPU_COUNTER_REF_CYCLES] = { "ref-cycles", NULL, HARDWARE(REF_CPU_CYCLES) },
	[CPU_COUNTER_DUMMY] = { "dummy", NULL, SOFTWARE(DUMMY) },
};

// In the order of enum cpu_modifier's bits.
static const char modifier_letters[] = "ukh";

static bool parse_counter(const char *name, struct cpu_event *event)
{
	for (size_t i = CPU_COUNTER_CPU_CLOCK; i < ARRAY_SIZE(counters); i++) {
		if (!strcmp(name, counters[i].name) ||
		    (counters[i].alias && !strcmp(name, counters[i].alias))) {
			event->counter = (enum cpu_counter)i;
			return true;
		}
	}
	return false;
}

// Names such as L1-dcache-load-misses. The lists are in the order of the kernel's numbers.
static bool parse_cache_event(const char *name, struct cpu_event *event)
{
	static const char *const caches[] = { "L1-dcache-", "L1-icache-", "LLC-", "dTLB-",
					      "iTLB-",	    "branch-",	  "node-" };
	static const char *const results[] = { "loads",	       "load-misses", "stores",
					       "store-misses", "prefetches",  "prefetch-misses" };
	for (size_t cache = 0; cache < ARRAY_SIZE(caches); cache++) {
		size_t length = strlen(caches[cache]);
		if (strncasecmp(name, caches[cache], length) != 0)
			continue;
		for (size_t i = 0; i < ARRAY_SIZE(results); i++) {
			if (strcasecmp(name + length, results[i]) != 0)
				continue;
			event->raw_type = PERF_TYPE_HW_CACHE;
			event->raw_config[0] = cache | (i / 2) << 8 | (i % 2) << 16;
			return true;
		}
	}
	return false;
}

static bool parse_raw_code(const char *name, struct cpu_event *event)
{
	size_t digits = name[0] == 'r' ? strspn(name + 1, "0123456789abcdefABCDEF") : 0;
	if (!digits || digits > 16 || name[1 + digits])
		return false;
	event->raw_type = PERF_TYPE_RAW;
	event->raw_config[0] = strtoull(name + 1, NULL, 16);
	return true;
}

static struct error *parse_modifiers(const char *letters, struct cpu_event *event)
{
	for (; letters && *letters; letters++) {
		const char *known = strchr(modifier_letters, *letters);
		// Precise sampling is not used: its address would not match the stack's copy.
		if (!known && *letters != 'p' && *letters != 'P')
			return error_hint(error_create("'%c' is not a modifier", *letters),
					  "u counts in the program only, and k in the kernel only");
		if (known)
			event->modifiers |= 1u << (known - modifier_letters);
	}
	return NULL;
}

static struct error *unknown_event(const char *name)
{
	struct error *err = error_create("there is no event named '%s'", name);
	for (size_t i = CPU_COUNTER_CPU_CLOCK; i < ARRAY_SIZE(counters); i++) {
		if (text_is_near(name, counters[i].name))
			return error_hint(err, "did you mean %s?", counters[i].name);
	}
	error_hint(err, "any machine has cpu-clock, task-clock, page-faults, major-faults and "
			"context-switches");
	error_hint(err,
		   "with hardware counters: cycles, instructions, cache-misses, branch-misses, "
		   "LLC-load-misses, r01c2, cpu/event=0x3c/");
	return error_hint(err, "a tracepoint is written as in sched:sched_switch");
}

// PMU/TERMS/MODIFIERS
static struct error *parse_pmu_event(char *text, struct cpu_event *event)
{
	event->pmu_name = xstrdup(strsep(&text, "/"));
	const char *terms = strsep(&text, "/");
	event->kind = CPU_EVENT_RAW;
	event->name = xasprintf("%s/%s/", event->pmu_name, terms);
	uint32_t type;
	return pmu_type(event->pmu_name, &type)				   ?:
	       pmu_apply_terms(event->pmu_name, terms, event->raw_config) ?:
									    parse_modifiers(text, event);
}

static struct error *parse_event(char *text, struct cpu_event *event)
{
	if (strchr(text, '/') != strrchr(text, '/'))
		return parse_pmu_event(text, event);
	if (strchr(text, ','))
		return error_hint(error_create("'%s' names more than one event", text),
				  "a recording samples one event; make one recording for each");
	const char *name = strsep(&text, ":/");
	if (parse_counter(name, event))
		return parse_modifiers(text, event);
	if (parse_cache_event(name, event) || parse_raw_code(name, event)) {
		event->kind = CPU_EVENT_RAW;
		event->name = xstrdup(name);
		return parse_modifiers(text, event);
	}
	if (!text || !text[strspn(text, "ukhpP")])
		return unknown_event(name);
	event->kind = CPU_EVENT_TRACEPOINT;
	event->tracepoint = xasprintf("%s:%s", name, strsep(&text, ":"));
	return parse_modifiers(text, event);
}

struct error *cpu_event_parse(const char *text, struct cpu_event *event)
{
	CLEANUP(drop_free) char *copy = xstrdup(text);
	struct cpu_event parsed = { 0 };
	struct error *err = parse_event(copy, &parsed);
	cpu_event_deinit(err ? &parsed : event);
	if (!err)
		*event = parsed;
	return err;
}

static char *copy_text(const char *text)
{
	return text ? xstrdup(text) : NULL;
}

void cpu_event_copy(struct cpu_event *to, const struct cpu_event *from)
{
	*to = *from;
	to->tracepoint = copy_text(from->tracepoint);
	to->tracepoint_filter = copy_text(from->tracepoint_filter);
	to->pmu_name = copy_text(from->pmu_name);
	to->name = copy_text(from->name);
}

void cpu_event_deinit(struct cpu_event *event)
{
	free(event->tracepoint);
	free(event->tracepoint_filter);
	free(event->pmu_name);
	free(event->name);
	*event = (struct cpu_event){ 0 };
}

char *cpu_event_name(const struct cpu_event *event)
{
	if (event->name)
		return xstrdup(event->name);
	if (event->kind == CPU_EVENT_TRACEPOINT)
		return xstrdup(event->tracepoint);
	if (event->kind == CPU_EVENT_COUNTER)
		return xstrdup(counters[event->counter].name);
	if (event->pmu_name)
		return xasprintf("%s/config=%#" PRIx64 "/", event->pmu_name, event->raw_config[0]);
	return xasprintf("raw.%" PRIu32 ".%#" PRIx64, event->raw_type, event->raw_config[0]);
}

bool cpu_event_is_clock(const struct cpu_event *event)
{
	return event->kind == CPU_EVENT_COUNTER && (event->counter == CPU_COUNTER_CPU_CLOCK ||
						    event->counter == CPU_COUNTER_TASK_CLOCK);
}

struct error *cpu_event_resolve(const struct cpu_event *event, struct perf_event_attr *attr)
{
	if (event->modifiers) {
		attr->exclude_user = !(event->modifiers & CPU_COUNT_USER);
		attr->exclude_kernel = !(event->modifiers & CPU_COUNT_KERNEL);
		attr->exclude_hv = !(event->modifiers & CPU_COUNT_HYPERVISOR);
	}
	uint32_t type = event->raw_type;
	uint64_t config = event->raw_config[0];
	struct error *err = NULL;
	if (event->kind == CPU_EVENT_COUNTER) {
		type = counters[event->counter].type;
		config = counters[event->counter].config;
	} else if (event->kind == CPU_EVENT_TRACEPOINT) {
		type = PERF_TYPE_TRACEPOINT;
		err = tracepoint_id(event->tracepoint, &config);
	} else if (event->pmu_name) {
		err = pmu_type(event->pmu_name, &type);
	}
	attr->type = type;
	attr->config = config;
	attr->config1 = event->raw_config[1];
	attr->config2 = event->raw_config[2];
	return err;
}
