// The options that `report` and `diff` share.
#pragma once

#include "report/format.h"

struct report_options {
	struct query query;
	struct report_view view;
	struct text_list debug_dirs;
	const char *format;    // As typed, or NULL.
	const char *output;    // Or NULL for standard output.
	const char *fail_over; // As typed, or NULL.
};

// Applies one option, given by its long name. The value must outlive the options.
struct error *report_options_set(struct report_options *options, const char *name,
				 const char *value);

// Refuses options that do not go together. Call it after the last report_options_set().
struct error *report_options_check(const struct report_options *options);

// Reads --fail-over in the metric's unit; for cpu also as a time.
struct report_limit {
	int64_t value;
	uint64_t cpu_ns; // Used instead of value if is_time.
	bool is_time;
};

struct error *report_options_limit(const struct report_options *options, struct report_limit *ret);

struct error *report_options_load(const struct report_options *options, const char *path,
				  struct profile **ret);

// Opens the output and sets the view's colour and width to suit it. Closing reports write errors.
struct error *report_options_open_output(struct report_options *options, bool binary, FILE **ret);
struct error *report_options_close_output(const struct report_options *options, FILE *out);

void report_options_deinit(struct report_options *options);
