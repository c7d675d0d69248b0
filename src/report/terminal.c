#include "report/terminal.h"

#include "base/text.h"
#include "report/names.h"
#include "report/remarks.h"

#include <math.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define DEFAULT_WIDTH 100
#define MIN_WIDTH 40
#define MAX_WIDTH 1000
#define STANDARD_ERRORS_FOR_95_PERCENT 1.96
#define SMALLEST_ERROR_SHOWN 5 // Per cent.

static const char *const style_codes[] = {
	[STYLE_BOLD] = "1",  [STYLE_DIM] = "2",	  [STYLE_NAME] = "36",
	[STYLE_GOOD] = "32", [STYLE_WARN] = "33", [STYLE_BAD] = "31",
};

void report_view_detect(struct report_view *view, FILE *out)
{
	const char *no_color = getenv("NO_COLOR"), *kind = getenv("TERM");
	const char *columns = getenv("COLUMNS");
	bool is_terminal = isatty(fileno(out));
	view->color = is_terminal && !(no_color && *no_color) && !(kind && !strcmp(kind, "dumb"));
	struct winsize size = { 0 };
	if (is_terminal)
		ioctl(fileno(out), TIOCGWINSZ, &size);
	unsigned long asked = columns ? strtoul(columns, NULL, 10) : 0;
	view->width = MIN(asked ? asked : size.ws_col, MAX_WIDTH);
	view->height = size.ws_row;
	if (is_terminal && !view->width)
		view->width = 80;
}

struct terminal terminal_for(const struct report_view *view, FILE *out)
{
	return (struct terminal){ .out = out,
				  .color = view->color,
				  .width = view->width ? MAX(view->width, MIN_WIDTH)
						       : DEFAULT_WIDTH };
}

unsigned terminal_print(struct terminal *terminal, enum style style, const char *format, ...)
{
	CLEANUP(buf_deinit) struct buf raw = { 0 };
	CLEANUP(buf_deinit) struct buf printable = { 0 };
	va_list arguments;
	va_start(arguments, format);
	buf_vprintf(&raw, format, arguments);
	va_end(arguments);
	text_append_printable(&printable, buf_text(&raw), raw.size);
	if (terminal->out && terminal->color && style != STYLE_PLAIN && printable.size)
		fprintf(terminal->out, "\033[%sm%s\033[0m", style_codes[style],
			buf_text(&printable));
	else if (terminal->out)
		fputs(buf_text(&printable), terminal->out);
	unsigned columns = text_columns(buf_text(&printable));
	terminal->column += columns;
	return columns;
}

void terminal_newline(struct terminal *terminal)
{
	if (terminal->out)
		putc('\n', terminal->out);
	terminal->column = 0;
	terminal->lines++;
}

void terminal_paragraph(struct terminal *terminal, enum style style, const char *label,
			const char *text, size_t size)
{
	unsigned indent = terminal_print(terminal, style, "%s", label), column = indent;
	for (const char *first = text, *end = text + size; text < end;) {
		// A command stays in one piece, to be copied.
		const char *space = text - first >= 5 && !memcmp(text - 5, "run: ", 5)
					    ? NULL
					    : memchr(text, ' ', end - text);
		CLEANUP(drop_free) char *word = xstrndup(text, (space ? space : end) - text);
		if (column > indent && column + 1 + text_columns(word) > terminal->width) {
			terminal_newline(terminal);
			column = terminal_print(terminal, STYLE_PLAIN, "%*s", (int)indent, "");
		}
		column += terminal_print(terminal, STYLE_PLAIN, "%s%s", column > indent ? " " : "",
					 word);
		text = space ? space + 1 : end;
	}
	terminal_newline(terminal);
}

void terminal_print_remarks(struct terminal *terminal, const struct remarks *remarks)
{
	VEC_EACH(remark, remarks) {
		if (remark->level == REMARK_DEFINITION)
			continue;
		bool warns = remark->level == REMARK_WARNING;
		terminal_paragraph(terminal, warns ? STYLE_WARN : STYLE_DIM,
				   warns ? "warning: " : "note: ", remark->text,
				   strlen(remark->text));
		for (const char *hint = remark->hint; hint && *hint; hint += *hint == '\n') {
			size_t length = strcspn(hint, "\n");
			terminal_paragraph(terminal, STYLE_DIM, "  hint: ", hint, length);
			hint += length;
		}
	}
}

struct short_text figure_of(enum metric_unit unit, int64_t value)
{
	uint64_t size = value < 0 ? -(uint64_t)value : (uint64_t)value;
	struct short_text plain = unit == UNIT_BYTES ? format_size(size) : format_count(size), out;
	snprintf(out.text, sizeof(out.text), "%s%.30s", value < 0 ? "-" : "", plain.text);
	return out;
}

struct short_text figure_of_share(int64_t part, int64_t whole)
{
	struct short_text out = { "" };
	if (whole)
		snprintf(out.text, sizeof(out.text), "%.1f%%",
			 100.0 * (double)part / (double)whole);
	return out;
}

double margin_of(double variance)
{
	return STANDARD_ERRORS_FOR_95_PERCENT * sqrt(fmax(variance, 0));
}

struct short_text figure_of_error(int64_t value, double variance)
{
	struct short_text out = { "" };
	double percent = value ? 100 * margin_of(variance) / fabs((double)value) : 0;
	if (percent >= SMALLEST_ERROR_SHOWN)
		snprintf(out.text, sizeof(out.text), "±%.0f%%", fmin(percent, 999));
	return out;
}
