// Output formats. Each is one function, in a file of its own, and one row in formats.c.
#pragma once

#include "report/query.h"

#include <stdio.h>

#define TOP_ALL INT32_MAX

// How to show the answer. All zero is a good default.
struct report_view {
	size_t top; // Rows; 0 leaves it to the format.
	bool tree;
	const char *callers, *lines;  // A function, or NULL.
	struct text_list source_dirs; // More places to look for source files.
	bool color;
	unsigned width, height; // Of the terminal; 0 if the output is not one.
};

struct report {
	const struct profile *profile;
	const struct query *query;
	struct report_view view;
};

struct report_format {
	const char *name;
	const char *endings[4]; // Of file names that imply it.
	bool binary;		// Refused on a terminal.
	bool shows_remarks;	// Otherwise the command writes warnings to standard error.
	// The caller checks the stream for write errors. The metric may be METRIC_NONE.
	struct error *(*write)(const struct report *report, FILE *out);
};

// By name if that is not NULL, else by the ending of path if that is not NULL, else text.
struct error *report_format_choose(const char *name, const char *path,
				   const struct report_format **ret);

struct error *report_write_text(const struct report *report, FILE *out);
struct error *report_write_json(const struct report *report, FILE *out);
struct error *report_write_folded(const struct report *report, FILE *out);
struct error *report_write_pprof(const struct report *report, FILE *out);
struct error *report_write_html(const struct report *report, FILE *out);

// Appends a name so that it cannot break a folded line.
struct buf;
void folded_append_name(struct buf *line, const char *name);
