// --lines: a function's source, with the cost beside each line.
#include "base/clock.h"
#include "base/file.h"
#include "report/names.h"
#include "report/tables.h"
#include "report/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#define MAX_SOURCE_BYTES (64 * MIB)
#define CONTEXT_LINES 3
#define TAB_COLUMNS 4

struct costed_line {
	const struct profile_frame *frame;
	int64_t self, total;
};

struct source {
	struct buf text;
	VEC(size_t) starts; // Of each line, and then the end of the text.
	bool is_newer;	    // Than the recording.
};

static void source_deinit(struct source *source)
{
	buf_deinit(&source->text);
	VEC_FREE(&source->starts);
}

// The path comes from the recording, so it may name a pipe or a device.
static bool source_read(struct source *source, const char *path, const struct profile *profile)
{
	struct stat status;
	if (stat(path, &status) || !S_ISREG(status.st_mode) || !status.st_size)
		return false;
	CLEANUP(drop_fd) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	source->text.size = 0;
	if (fd < 0 || fd_read_all(fd, MAX_SOURCE_BYTES, &source->text))
		return false;
	source->is_newer = profile->start_realtime_ns &&
			   status.st_mtime > (time_t)(profile->start_realtime_ns / NS_PER_S) + 1;
	const char *text = buf_text(&source->text);
	VEC_PUSH(&source->starts, strncmp(text, "\xef\xbb\xbf", 3) ? 0 : 3);
	for (size_t i = 0; i < source->text.size; i++) {
		if (text[i] == '\n' || i + 1 == source->text.size)
			VEC_PUSH(&source->starts, i + 1);
	}
	return true;
}

// Under each --source-dir, tries ever shorter endings of the path.
static bool source_find(struct source *source, const struct text_report *text, const char *path)
{
	VEC_EACH(folder, &text->view->source_dirs) {
		for (const char *rest = path; rest; rest = strchr(rest + 1, '/')) {
			CLEANUP(drop_free) char *candidate = xasprintf("%s/%s", *folder, rest);
			if (source_read(source, candidate, text->profile))
				return true;
		}
	}
	return source_read(source, path, text->profile);
}

static char *source_line(const struct source *source, uint64_t number, unsigned width)
{
	CLEANUP(buf_deinit) struct buf line = { 0 };
	if (number && number < source->starts.count) {
		for (size_t i = source->starts.items[number - 1]; i < source->starts.items[number];
		     i++) {
			char byte = source->text.data[i];
			if (byte == '\t')
				buf_printf(&line, "%*s",
					   (int)(TAB_COLUMNS - line.size % TAB_COLUMNS), "");
			else if (byte != '\n' && byte != '\r')
				buf_putc(&line, byte);
		}
	}
	return text_fit_start(buf_text(&line), width);
}

static int figure_columns(const struct selection *selection)
{
	return selection->metric == METRIC_CPU ? 7 : 10;
}

static void print_line(struct text_report *text, const struct selection *selection,
		       const struct source *source, uint64_t number, const struct costed_line *cost)
{
	struct terminal *terminal = &text->terminal;
	enum metric_unit unit = metric_info(selection->metric)->unit;
	unsigned used = terminal_print(
		terminal, STYLE_BOLD, "  %*s  %*s  %6s", figure_columns(selection),
		cost && cost->self ? figure_of(unit, cost->self).text : "",
		figure_columns(selection), cost ? figure_of(unit, cost->total).text : "",
		cost && selection->metric != METRIC_GROWTH
			? figure_of_share(cost->total, selection->total).text
			: "");
	used += terminal_print(terminal, STYLE_DIM, "  %5.0" PRIu64, number);
	CLEANUP(drop_free)
	char *code = source_line(source, number, MAX(terminal->width, used + 22) - used - 2);
	if (*code)
		terminal_print(terminal, cost ? STYLE_PLAIN : STYLE_DIM, "  %s", code);
	terminal_newline(terminal);
}

static void print_file_heading(struct text_report *text, const struct selection *selection,
			       const struct profile_frame *frame)
{
	struct terminal *terminal = &text->terminal;
	CLEANUP(drop_free)
	char *name = name_gist(text->profile->functions.items[frame->function].name,
			       terminal->width / 2);
	terminal_newline(terminal);
	terminal_print(terminal, STYLE_NAME, "%s", name);
	terminal_print(terminal, STYLE_PLAIN, "  %s",
		       *frame->file ? frame->file : "(no source lines)");
	terminal_newline(terminal);
	terminal_print(terminal, STYLE_DIM, "  %*s  %*s  %6s  %5s", figure_columns(selection),
		       "SELF", figure_columns(selection), "TOTAL", "SHARE", "LINE");
	terminal_newline(terminal);
}

// The lines are those of one function in one file, in order.
static void print_file(struct text_report *text, const struct selection *selection,
		       const struct costed_line *lines, size_t count, struct remarks *remarks)
{
	const char *path = lines[0].frame->file;
	CLEANUP(source_deinit) struct source source = { 0 };
	if (!*path)
		remarks_add(remarks, REMARK_WARNING, "rebuild with -g, or give --debug-dir",
			    "the recording has no source lines for that function");
	else if (!source_find(&source, text, path))
		remarks_add(remarks, REMARK_WARNING,
			    "say where the sources are with --source-dir DIR", "cannot read %s",
			    path);
	else if (source.is_newer)
		remarks_add(remarks, REMARK_INFO, NULL, "%s was modified after the recording",
			    path);
	print_file_heading(text, selection, lines[0].frame);
	uint64_t printed = 0;
	for (size_t i = 0; i < count; i++) {
		uint64_t number = lines[i].frame->line;
		uint64_t context = number && number < source.starts.count ? CONTEXT_LINES : 0;
		uint64_t first = MAX(number, context + 1) - context;
		if (printed && context && first > printed + 1 + CONTEXT_LINES) {
			terminal_print(&text->terminal, STYLE_DIM, "%*s",
				       2 * figure_columns(selection) + 19, "...");
			terminal_newline(&text->terminal);
		} else if (printed && context) {
			first = printed + 1;
		}
		for (uint64_t at = first; at < number; at++)
			print_line(text, selection, &source, at, NULL);
		print_line(text, selection, &source, number, &lines[i]);
		uint64_t end = i + 1 < count ? lines[i + 1].frame->line : UINT64_MAX;
		for (printed = number;
		     printed < number + context && printed + 1 < MIN(end, source.starts.count);)
			print_line(text, selection, &source, ++printed, NULL);
	}
}

static int compare_files(const struct profile_frame *a, const struct profile_frame *b)
{
	return a->function != b->function ? COMPARE(a->function, b->function)
					  : strcmp(a->file, b->file);
}

static int compare_lines(const void *left, const void *right)
{
	const struct costed_line *a = left, *b = right;
	int order = compare_files(a->frame, b->frame);
	return order ? order : COMPARE(a->frame->line, b->frame->line);
}

void text_print_source(struct text_report *text, const struct selection *selection,
		       const bool *wanted, struct remarks *remarks)
{
	CLEANUP(table_deinit) struct table table = table_of_lines_in(selection, wanted);
	CLEANUP(drop_vec) VEC(struct costed_line) lines = { 0 };
	VEC_EACH(row, &table)
		VEC_PUSH(&lines, (struct costed_line){ &text->profile->frames.items[row->key],
						       row->self, row->total });
	VEC_SORT(&lines, compare_lines);
	if (!lines.count && selection->stacks.count)
		remarks_add(remarks, REMARK_WARNING, "try another -m", "none of it is in %s",
			    text->view->lines);
	for (size_t first = 0, end = 0; first < lines.count; first = end) {
		while (end < lines.count &&
		       !compare_files(lines.items[first].frame, lines.items[end].frame))
			end++;
		print_file(text, selection, &lines.items[first], end - first, remarks);
	}
}
