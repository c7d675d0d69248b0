// Text for people: colour, figures, and names from a recording made harmless.
#pragma once

#include "base/units.h"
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
	FILE *out; // NULL only counts.
	bool color;
	unsigned width; // Never 0.
	unsigned column;
	size_t lines; // Ended so far.
};

// Sets color and width as the stream, NO_COLOR and COLUMNS say.
void report_view_detect(struct report_view *view, FILE *out);
struct terminal terminal_for(const struct report_view *view, FILE *out);

// Like fprintf(), but control characters and bytes that are not UTF-8 are shown as \xNN. Line
// breaks come from terminal_newline() only. Returns the columns written.
unsigned terminal_print(struct terminal *terminal, enum style style, const char *format, ...)
	PRINTF_LIKE(3);
void terminal_newline(struct terminal *terminal);

// Writes a styled label and then the text, wrapped at spaces and indented to match.
void terminal_paragraph(struct terminal *terminal, enum style style, const char *label,
			const char *text, size_t size);

struct remarks;
void terminal_print_remarks(struct terminal *terminal, const struct remarks *remarks);

// "1.50 MiB" or "12,345", with a minus sign where due.
struct short_text figure_of(enum metric_unit unit, int64_t value);
struct short_text figure_of_share(int64_t part, int64_t whole); // "12.3%"
// The 95% margin, as in "±12%", or "" if it is too small to matter.
struct short_text figure_of_error(int64_t value, double variance);

// Half the width of the 95% confidence interval.
double margin_of(double variance);
