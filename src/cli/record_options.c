#include "cli/record_options.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/units.h"

#include <limits.h>

#define MIN_FILE_SIZE (64 * KIB)
#define MAX_FREQUENCY 100000

// In three runs: general, heap, CPU.
enum {
	OPTION_PID = 1,
	OPTION_NAME,
	OPTION_ALL,
	OPTION_NO_CHILDREN,
	OPTION_CONFIG,
	OPTION_DURATION,
	OPTION_OUTPUT,
	OPTION_MAX_SIZE,
	OPTION_EXEC,
	OPTION_QUIET,
	OPTION_HEAP,
	OPTION_INTERVAL,
	OPTION_EXACT,
	OPTION_HEAPS,
	OPTION_EXCLUDE_HEAPS,
	OPTION_DUMP_EVERY,
	OPTION_RING_SIZE,
	OPTION_CPU,
	OPTION_FREQUENCY,
	OPTION_PERIOD,
	OPTION_EVENT,
	OPTION_INCLUDE_PID,
	OPTION_EXCLUDE_PID,
	OPTION_INCLUDE_CMDLINE,
	OPTION_EXCLUDE_CMDLINE,
};

const struct option_spec record_option_table[] = {
	{ OPTION_PID, 'p', "pid", "PID[,PID]",
	  "Record these running processes and their descendants.", COMPLETE_PIDS },
	{ OPTION_NAME, 'n', "name", "NAME",
	  "Record the processes of this name that run now or start later. It matches argument 0's "
	  "base name, comm, or the executable's base name.",
	  COMPLETE_COMMANDS },
	{ OPTION_ALL, 0, "all", NULL,
	  "Sample the CPU of every process that you may profile, and record the heaps of those "
	  "that have libcairn.so preloaded.",
	  NULL },
	{ OPTION_NO_CHILDREN, 0, "no-children", NULL,
	  "With --pid or --name, leave descendants out.", NULL },
	{ OPTION_CONFIG, 0, "config", "FILE",
	  "Record as a Perfetto trace config says, text or binary.", COMPLETE_FILES },
	{ OPTION_HEAP, 0, "heap", NULL,
	  "Record the heap. With neither --heap nor --cpu, both are recorded where they can be.",
	  NULL },
	{ OPTION_CPU, 0, "cpu", NULL,
	  "Record CPU samples. Where perf events are forbidden, a started program is sampled with "
	  "timers, which send it signals.",
	  NULL },
	{ OPTION_INTERVAL, 'i', "interval", "SIZE",
	  "Mean bytes between heap samples. By default 4K, widened only if the engine cannot keep "
	  "up.",
	  NULL },
	{ OPTION_EXACT, 0, "exact", NULL, "Record every allocation: the same as -i 1.", NULL },
	{ OPTION_HEAPS, 0, "heaps", "NAME[,NAME]",
	  "Which heaps: libc.malloc, mmap, or a program's own. By default all. NAME=SIZE gives one "
	  "its own interval.",
	  "libc.malloc mmap all" },
	{ OPTION_EXCLUDE_HEAPS, 0, "exclude-heaps", "NAME[,NAME]", "Leave these heaps out.",
	  "libc.malloc mmap" },
	{ OPTION_DUMP_EVERY, 0, "dump-every", "TIME",
	  "Time between heap snapshots. By default a second at first, and up to a minute later. A "
	  "new peak takes one too, and so does SIGUSR1 to cairn.",
	  NULL },
	{ OPTION_RING_SIZE, 0, "ring-size", "SIZE",
	  "Memory shared with each process: 8M by default, 500M at most.", NULL },
	{ OPTION_FREQUENCY, 'F', "frequency", "HZ", "CPU samples a second. By default 999.", NULL },
	{ OPTION_PERIOD, 'c', "count", "N",
	  "Sample every Nth event, instead of at a frequency. A tracepoint is by default sampled "
	  "each time.",
	  NULL },
	{ OPTION_EVENT, 'e', "event", "NAME",
	  "What to sample, by perf's name for it. By default cpu-clock.",
	  "cpu-clock task-clock page-faults major-faults context-switches cycles instructions "
	  "cache-misses branch-misses" },
	{ OPTION_INCLUDE_PID, 0, "include-pid", "PID[,PID]",
	  "Keep only these processes' CPU samples.", COMPLETE_PIDS },
	{ OPTION_EXCLUDE_PID, 0, "exclude-pid", "PID[,PID]", "Drop these processes' CPU samples.",
	  COMPLETE_PIDS },
	{ OPTION_INCLUDE_CMDLINE, 0, "include-cmdline", "GLOB",
	  "Keep only the CPU samples of processes whose argument 0 matches: all of it if GLOB "
	  "starts with a slash, else its base name.",
	  COMPLETE_COMMANDS },
	{ OPTION_EXCLUDE_CMDLINE, 0, "exclude-cmdline", "GLOB",
	  "Drop the CPU samples of processes whose argument 0 matches.", COMPLETE_COMMANDS },
	{ OPTION_DURATION, 'd', "duration", "TIME",
	  "Finish the file after this long. The programs go on.", NULL },
	{ OPTION_OUTPUT, 'o', "output", "FILE",
	  "By default cairn.pftrace. An earlier file of that name becomes FILE.old. %p and %t "
	  "stand for the pid and the time.",
	  COMPLETE_FILES },
	{ OPTION_MAX_SIZE, 0, "max-size", "SIZE",
	  "By default 1G. As the file nears it, CPU samples and snapshots thin out.", NULL },
	{ OPTION_EXEC, 0, "exec", NULL,
	  "The program takes over cairn's pid, and the engine runs beside it. For systemd units "
	  "and container entry points.",
	  NULL },
	{ OPTION_QUIET, 'q', "quiet", NULL,
	  "No status line and no closing summary. Warnings still appear.", NULL },
	{ 0 },
};

static struct error *parse_size_within(const char *text, uint64_t min, uint64_t max, uint64_t *size)
{
	struct error *err = parse_size(text, size);
	if (!err && *size < min)
		return error_hint(error_create("'%s' is too small", text), "the least is %s",
				  format_size(min).text);
	if (!err && *size > max)
		return error_hint(error_create("'%s' is too large", text), "the most is %s",
				  format_size(max).text);
	return err;
}

static struct error *parse_interval(const char *text, uint64_t *interval)
{
	return parse_size_within(text, 1, GIB, interval);
}

static struct error *parse_time_span(const char *text, uint64_t *ns)
{
	struct error *err = parse_duration(text, ns);
	if (!err && *ns < NS_PER_MS)
		return error_hint(error_create("'%s' is too short", text), "the least is 1ms");
	return err;
}

// Spaces part them too, as in "$(pidof nginx)".
static struct error *parse_pids(const char *text, pid_list *pids)
{
	CLEANUP(drop_free) char *copy = xstrdup(text);
	char *rest = copy, *word;
	bool any = false;
	while ((word = strtok_r(rest, ", \t\r\n", &rest))) {
		uint64_t pid;
		struct error *err = parse_number(word, 1, INT_MAX, &pid);
		if (err) {
			error_destroy(err);
			return error_hint(
				error_create("'%s' is not a process id", word),
				"give numbers, such as 4242 or 4242,4243; for a name, use --name");
		}
		if (!pid_list_contains(pids, (pid_t)pid))
			VEC_PUSH(pids, (pid_t)pid);
		any = true;
	}
	return any ? NULL
		   : error_hint(error_create("no process id was given"),
				"if a command such as pidof was to give it, that found no process");
}

static struct error *parse_scope_pids(const char *text, struct cpu_pids *list)
{
	CLEANUP(drop_vec) pid_list pids = { 0 };
	struct error *err = parse_pids(text, &pids);
	VEC_EACH(pid, &pids)
		cpu_pids_add(list, *pid);
	return err;
}

static struct error *parse_heap_names(struct record_options *options, const char *text,
				      bool exclude)
{
	CLEANUP(drop_free) char *copy = xstrdup(text);
	for (char *rest = copy, *name; (name = strsep(&rest, ","));) {
		char *interval_text = exclude ? NULL : strchr(name, '=');
		uint64_t interval = 0;
		if (interval_text) {
			*interval_text++ = '\0';
			struct error *err = parse_interval(interval_text, &interval);
			if (err)
				return err;
		}
		name += strspn(name, " ");
		size_t length = strlen(name);
		while (length && name[length - 1] == ' ')
			length--;
		if (!length || length > HEAP_MAX_NAME_LENGTH)
			return error_hint(
				error_create("'%s' is not a list of heap names", text),
				"write it like libc.malloc,mmap, with at most %d bytes in a name",
				HEAP_MAX_NAME_LENGTH);
		name[length] = '\0';
		// Reports know it by this short name too.
		char *heap = xstrdup(strcmp(name, "malloc") ? name : "libc.malloc");
		if (exclude) {
			VEC_PUSH(&options->excluded_heaps, heap);
		} else {
			VEC_PUSH(&options->heaps, heap);
			VEC_PUSH(&options->heap_intervals, interval);
		}
	}
	return NULL;
}

static struct error *take_general_option(struct record_options *options, int id, const char *value)
{
	switch (id) {
	case OPTION_PID:
		return parse_pids(value, &options->pids);
	case OPTION_NAME:
		if (!*value || value[strlen(value) - 1] == '/')
			return error_create("'%s' is not a program's name", value);
		VEC_PUSH(&options->names, path_base_name(value));
		return NULL;
	case OPTION_DURATION:
		return parse_time_span(value, &options->duration_ns);
	case OPTION_MAX_SIZE:
		return parse_size_within(value, MIN_FILE_SIZE, UINT64_MAX, &options->max_size);
	case OPTION_CONFIG:
		options->config_path = value;
		return NULL;
	case OPTION_OUTPUT:
		options->output = strcmp(value, "-") ? value : "/dev/stdout";
		return NULL;
	default:
		options->all |= id == OPTION_ALL;
		options->no_children |= id == OPTION_NO_CHILDREN;
		options->exec |= id == OPTION_EXEC;
		options->quiet |= id == OPTION_QUIET;
		return NULL;
	}
}

static struct error *take_heap_option(struct record_options *options, int id, const char *value)
{
	switch (id) {
	case OPTION_INTERVAL:
	case OPTION_EXACT:
		return parse_interval(value ? value : "1", &options->interval);
	case OPTION_HEAPS:
	case OPTION_EXCLUDE_HEAPS:
		return parse_heap_names(options, value, id == OPTION_EXCLUDE_HEAPS);
	case OPTION_DUMP_EVERY:
		return parse_time_span(value, &options->dump_every_ns);
	case OPTION_RING_SIZE:
		return parse_size_within(value, HEAP_MIN_RING_SIZE, HEAP_MAX_RING_SIZE,
					 &options->ring_size);
	default:
		options->heap = true;
		return NULL;
	}
}

static struct error *parse_frequency(const char *text, uint64_t *frequency)
{
	size_t length = strlen(text);
	if (length > 2 && !strcasecmp(text + length - 2, "hz"))
		length -= 2;
	CLEANUP(drop_free) char *number = xstrndup(text, length);
	return parse_number(number, 1, MAX_FREQUENCY, frequency);
}

static struct error *take_cpu_option(struct record_options *options, int id, const char *value)
{
	struct cpu_config *config = &options->cpu_config;
	switch (id) {
	case OPTION_FREQUENCY:
		config->period = 0;
		options->rate_given = true;
		return parse_frequency(value, &config->frequency);
	case OPTION_PERIOD:
		config->frequency = 0;
		options->rate_given = true;
		return parse_number(value, 1, INT64_MAX, &config->period);
	case OPTION_EVENT:
		return cpu_event_parse(value, &config->timebase);
	case OPTION_INCLUDE_PID:
		return parse_scope_pids(value, &config->scope.target_pids);
	case OPTION_EXCLUDE_PID:
		return parse_scope_pids(value, &config->scope.exclude_pids);
	case OPTION_INCLUDE_CMDLINE:
		cpu_strings_add(&config->scope.target_cmdlines, value);
		return NULL;
	case OPTION_EXCLUDE_CMDLINE:
		cpu_strings_add(&config->scope.exclude_cmdlines, value);
		return NULL;
	default:
		options->cpu = true;
		return NULL;
	}
}

static struct error *take_option(void *data, int id, const char *value)
{
	struct record_options *options = data;
	if (id < OPTION_HEAP)
		return take_general_option(options, id, value);
	const struct option_spec *option = record_option_table;
	while (option->id != id)
		option++;
	*(id < OPTION_CPU ? &options->heap_option : &options->cpu_option) = option->name;
	return id < OPTION_CPU ? take_heap_option(options, id, value)
			       : take_cpu_option(options, id, value);
}

static struct error *check_sense(const struct record_options *options)
{
	bool by_pid_or_name = options->pids.count || options->names.count;
	bool running = by_pid_or_name || options->all;
	const char *source_option =
		options->heap_option ? options->heap_option : options->cpu_option;
	if (!running && !options->command && !options->config_path)
		return error_hint(error_create("there is nothing to record"),
				  "start a program with 'cairn record -- ./program', or name a "
				  "running one with -p PID or -n NAME");
	if (running && options->command)
		return error_hint(
			error_create("'%s' cannot be started while running processes are recorded",
				     options->command[0]),
			"give either a command or -p, -n or --all; -d TIME sets how long to "
			"record");
	if (options->all && by_pid_or_name)
		return error_create("--all cannot go with --pid or --name");
	if (options->config_path && (running || source_option))
		return error_hint(
			error_create("--config cannot go with --%s",
				     source_option ? source_option : "pid, --name or --all"),
			"put the targets and settings in the config");
	if (options->exec && !options->command)
		return error_create("--exec needs a command to run");
	if (options->no_children && !by_pid_or_name)
		return error_create("--no-children goes with --pid or --name");
	if (options->heap && !options->cpu && options->cpu_option)
		return error_hint(
			error_create("--%s is for CPU samples, but only --heap was asked for",
				     options->cpu_option),
			"add --cpu");
	if (options->cpu && !options->heap && options->heap_option)
		return error_hint(error_create("--%s is for the heap, but only --cpu was asked for",
					       options->heap_option),
				  "add --heap");
	return NULL;
}

struct error *record_options_parse(struct record_options *options, const struct command *command,
				   int argc, char **argv)
{
	*options = (struct record_options){ 0 };
	cpu_config_init(&options->cpu_config);
	struct operands operands;
	struct error *err = command_parse(command, argc, argv, take_option, options, &operands);
	if (err)
		return err;
	options->command = operands.count ? operands.words : NULL;
	err = check_sense(options);
	return err ? command_usage_error(command, err) : NULL;
}

void record_options_deinit(struct record_options *options)
{
	VEC_EACH(name, &options->heaps)
		free(*name);
	VEC_EACH(name, &options->excluded_heaps)
		free(*name);
	VEC_FREE(&options->heaps);
	VEC_FREE(&options->excluded_heaps);
	VEC_FREE(&options->heap_intervals);
	VEC_FREE(&options->pids);
	VEC_FREE(&options->names);
	cpu_config_deinit(&options->cpu_config);
}
