// Text for people: colour, figures, and names from a recording made harmless and fitted to a width.
#pragma once

#include "report/format.h"

enum style {
	STYLE_PLAIN,
	STYLE_BOLD,
	STYLE_DIM,
	STYLE_NAME,
	STYLE_GOOD,
	STYLE_WARN,
	STYLE_BAD
};

struct terminal {
	FILE *out;
	bool color;
	unsigned width; // Never 0.
};

// Sets color and width as the stream, NO_COLOR and COLUMNS say.
void report_view_detect(struct report_view *view, FILE *out);
struct terminal terminal_for(const struct report_view *view, FILE *out);

// Like fprintf(), but control characters and bytes that are not UTF-8 are shown as \xNN. Line
// breaks come from terminal_newline() only. Returns the columns written.
unsigned terminal_print(struct terminal *terminal, enum style style, const char *format, ...)
	PRINTF_LIKE(3);
void terminal_newline(struct terminal *terminal);

struct notes;
void terminal_print_notes(struct terminal *terminal, const struct notes *notes);

struct figure {
	char text[32];
};

// "1.50 MiB" or "12,345", with a minus sign where due.
struct figure figure_of(enum metric_unit unit, int64_t value);
struct figure figure_of_share(int64_t part, int64_t whole); // "12.3%"
struct figure figure_of_time(uint64_t ns);		    // "1.25 s"
// The 95% margin, as in "±12%", or "" if it is too small to matter.
struct figure figure_of_error(int64_t value, double variance);

// Shortens names to at most width columns, dropping first what says least (parameters, template
// arguments, outer namespaces), but never so that two different names become the same. Free each
// string and the array.
char **names_shorten(const char *const *names, size_t count, unsigned width);
