#include "cli/report_options.h"

#include "base/text.h"
#include "report/terminal.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
	OPTION_METRIC = REPORT_OPTION_FAIL_OVER + 1,
	OPTION_HEAPS,
	OPTION_PID,
	OPTION_PROCESS,
	OPTION_THREAD,
	OPTION_AT,
	OPTION_FROM,
	OPTION_TO,
	OPTION_FOCUS,
	OPTION_IGNORE,
	OPTION_TOP,
	OPTION_OUTPUT,
	OPTION_DEBUG_DIR,
};

const struct option_spec report_option_table[] = {
	{ OPTION_METRIC, 'm', "metric", "NAME",
	  "What to show. Bytes: live (unfreed at the end), peak (live when each process's heap was "
	  "largest), allocated, growth (live at --to less live at --from), temporary (freed before "
	  "their thread allocated again). Blocks: live-count, alloc-count, temporary-count. "
	  "Samples: cpu.",
	  "live peak allocated growth temporary live-count alloc-count temporary-count cpu" },
	{ OPTION_HEAPS, 0, "heaps", "NAME",
	  "Which heap: libc.malloc (the default), mmap, or one of the program's own.",
	  "libc.malloc mmap" },
	{ OPTION_PID, 0, "pid", "PID[,PID]", "Only these processes.", NULL },
	{ OPTION_PROCESS, 0, "process", "GLOB", "Only processes whose name matches.", NULL },
	{ OPTION_THREAD, 0, "thread", "ID|GLOB", "Only the threads with this id or name.", NULL },
	{ OPTION_AT, 0, "at", "TIME|NAME",
	  "Which snapshot: the last one by this time into the recording, or the one that the "
	  "program "
	  "gave this name.",
	  NULL },
	{ OPTION_FROM, 0, "from", "TIME|NAME",
	  "Where the span starts, for growth, allocated, temporary and cpu.", NULL },
	{ OPTION_TO, 0, "to", "TIME|NAME", "Where the span ends.", NULL },
	{ OPTION_FOCUS, 0, "focus", "REGEX", "Keep only the stacks with a function that matches.",
	  NULL },
	{ OPTION_IGNORE, 0, "ignore", "REGEX", "Drop the stacks with a function that matches.",
	  NULL },
	{ OPTION_TOP, 0, "top", "N", "How many rows; 0 for all.", NULL },
	{ OPTION_OUTPUT, 'o', "output", "FILE",
	  "Write here, not to standard output. The ending implies the format.", COMPLETE_FILES },
	{ OPTION_DEBUG_DIR, 0, "debug-dir", "DIR",
	  "Look here too for debug files. They are matched by build id, whatever their names.",
	  COMPLETE_FOLDERS },
	{ 0 },
};

static struct error *add_pids(struct report_options *options, const char *list)
{
	static const char separators[] = ", \t\n";
	size_t before = options->query.pids.count;
	for (const char *at = list; *(at += strspn(at, separators));
	     at += strcspn(at, separators)) {
		char *word = xstrndup(at, strcspn(at, separators));
		VEC_PUSH(&options->owned, word);
		uint64_t pid;
		struct error *err = parse_number(word, 0, INT32_MAX, &pid);
		if (err)
			return error_hint(err, "to choose by name, use --process");
		VEC_PUSH(&options->query.pids, word);
	}
	return options->query.pids.count > before ? NULL : error_create("no pid is given");
}

// "12,13" is a list of ids; anything else is one name.
static void add_threads(struct report_options *options, const char *value)
{
	if (!*value || value[strspn(value, "0123456789,")]) {
		VEC_PUSH(&options->query.threads, value);
		return;
	}
	for (const char *at = value; *at; at += strcspn(at, ","), at += *at == ',') {
		VEC_PUSH(&options->owned, xstrndup(at, strcspn(at, ",")));
		VEC_PUSH(&options->query.threads, VEC_LAST(&options->owned));
	}
}

static struct moment moment_of(const char *text)
{
	struct moment moment = { .given = true, .name = text };
	struct error *err = parse_duration(text, &moment.time_ns);
	moment.is_time = !err;
	error_destroy(err);
	return moment;
}

static struct error *set_heap(struct query *query, const char *name)
{
	if (strchr(name, ',') || (query->heap && strcmp(query->heap, name) != 0))
		return error_hint(error_create("heaps are never added together"),
				  "name one heap at a time");
	query->heap = name;
	return NULL;
}

static struct error *set_top(struct report_view *view, const char *text)
{
	uint64_t rows = 0;
	struct error *err = parse_number(text, 0, INT32_MAX, &rows);
	view->top = rows ? rows : TOP_ALL;
	return err;
}

struct error *report_options_set(void *data, int id, const char *value)
{
	struct report_options *options = data;
	struct query *query = &options->query;
	switch (id) {
	case OPTION_METRIC:
		return metric_parse(value, &query->metric);
	case OPTION_HEAPS:
		return set_heap(query, value);
	case OPTION_PID:
		return add_pids(options, value);
	case OPTION_TOP:
		return set_top(&options->view, value);
	case OPTION_PROCESS:
		VEC_PUSH(&query->processes, value);
		break;
	case OPTION_THREAD:
		add_threads(options, value);
		break;
	case OPTION_AT:
		query->at = moment_of(value);
		break;
	case OPTION_FROM:
		query->from = moment_of(value);
		break;
	case OPTION_TO:
		query->to = moment_of(value);
		break;
	case OPTION_FOCUS:
		VEC_PUSH(&query->focus, value);
		break;
	case OPTION_IGNORE:
		VEC_PUSH(&query->ignore, value);
		break;
	case OPTION_OUTPUT:
		options->output = strcmp(value, "-") ? value : NULL;
		break;
	case OPTION_DEBUG_DIR:
		VEC_PUSH(&options->debug_dirs, value);
		break;
	case REPORT_OPTION_FORMAT:
		options->format = value;
		break;
	default:
		options->fail_over = value;
		break;
	}
	return NULL;
}

struct error *report_options_check(const struct report_options *options)
{
	const struct query *query = &options->query;
	if (options->fail_over && !query->metric)
		return error_hint(error_create("--fail-over needs -m"),
				  "say what the limit is for, as in: -m peak --fail-over 100M");
	if (query->at.given && query->to.given)
		return error_create("--at and --to both say where to end; give one of them");
	if (query->metric == METRIC_PEAK &&
	    (query->at.given || query->from.given || query->to.given))
		return error_hint(
			error_create(
				"peak has a moment of its own, and takes no --at, --from or --to"),
			"for what was live at a given moment, use -m live --at TIME");
	if (metric_info(query->metric)->is_level && query->from.given)
		return error_hint(error_create("%s describes one moment, and takes no --from",
					       metric_info(query->metric)->name),
				  "use --at TIME, or -m growth for the change over a span");
	return NULL;
}

struct error *report_options_limit(const struct report_options *options, struct report_limit *ret)
{
	const char *text = options->fail_over;
	enum metric_unit unit = metric_info(options->query.metric)->unit;
	*ret = (struct report_limit){ 0 };
	if (strchr(text, '%'))
		return error_hint(error_create("--fail-over: a percentage needs two recordings"),
				  "use cairn diff OLD NEW, or give a limit such as 10M");
	// 10m is ten minutes, but 10M and 10k are numbers of samples.
	const char *suffix = text + strspn(text, "0123456789. ");
	if (unit == UNIT_SAMPLES &&
	    (*suffix ? !strchr("kKMG", *suffix) : strchr(text, '.') != NULL)) {
		ret->is_time = true;
		return error_wrap(parse_duration(text, &ret->cpu_ns), "--fail-over");
	}
	uint64_t value = 0;
	struct error *err = parse_size(text, &value);
	ret->value = (int64_t)value;
	return error_wrap(err, "--fail-over");
}

struct error *report_options_load(const struct report_options *options, const char *path,
				  struct profile **ret)
{
	struct stat input, output;
	if (options->output && !stat(path, &input) && !stat(options->output, &output) &&
	    input.st_dev == output.st_dev && input.st_ino == output.st_ino)
		return error_hint(error_create("the output would overwrite the recording %s", path),
				  "give -o another name, such as profile.html");
	struct profile_options loading = {
		.debug_dirs = options->debug_dirs.items,
		.debug_dir_count = options->debug_dirs.count,
		.query = &options->query,
	};
	return profile_load(path, &loading, ret);
}

struct error *report_options_open_output(struct report_options *options, bool binary, FILE **ret)
{
	*ret = options->output ? fopen(options->output, "we") : stdout;
	if (!*ret)
		return error_from_errno(errno, "cannot write %s", options->output);
	if (binary && !options->output && isatty(STDOUT_FILENO))
		return error_hint(
			error_create("this format is binary, and the output is a terminal"),
			"add -o FILE");
	report_view_detect(&options->view, *ret);
	return NULL;
}

struct error *report_options_close_output(const struct report_options *options, FILE *out)
{
	int errnum = fflush(out) || ferror(out) ? (errno ? errno : EIO) : 0;
	if (options->output && fclose(out) && !errnum)
		errnum = errno;
	// A reader such as head has seen all that it wants.
	if (!errnum || errnum == EPIPE)
		return NULL;
	return error_from_errno(errnum, "cannot write %s",
				options->output ? options->output : "the report");
}

void report_options_deinit(struct report_options *options)
{
	VEC_EACH(text, &options->owned)
		free((char *)*text);
	VEC_FREE(&options->owned);
	VEC_FREE(&options->query.pids);
	VEC_FREE(&options->query.processes);
	VEC_FREE(&options->query.threads);
	VEC_FREE(&options->query.focus);
	VEC_FREE(&options->query.ignore);
	VEC_FREE(&options->view.source_dirs);
	VEC_FREE(&options->debug_dirs);
}
