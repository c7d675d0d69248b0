// The options that `report` and `diff` share.
#pragma once

#include "cli/command.h"
#include "report/format.h"

// A command's own options take their ids from here up.
#define REPORT_OPTION_FIRST_FREE 100

// All but --format and --fail-over, whose help differs between the commands. For those two, give
// these ids in a table of your own.
extern const struct option_spec report_option_table[];
enum {
	REPORT_OPTION_FORMAT = 1,
	REPORT_OPTION_FAIL_OVER
};

struct report_options {
	struct query query;
	struct report_view view;
	struct text_list debug_dirs;
	const char *format;    // As typed, or NULL.
	const char *output;    // Or NULL for standard output.
	const char *fail_over; // As typed, or NULL.
	struct text_list owned;
};

// An option_handler whose data is a struct report_options.
struct error *report_options_set(void *data, int id, const char *value);

// Refuses options that do not go together. Call it after the last report_options_set().
struct error *report_options_check(const struct report_options *options);

// Reads --fail-over in the metric's unit; for cpu also as a time.
struct report_limit {
	int64_t value;
	uint64_t cpu_ns; // Used instead of value if is_time.
	bool is_time;
};

struct error *report_options_limit(const struct report_options *options, struct report_limit *ret);

// Also refuses an output that would overwrite this recording.
struct error *report_options_load(const struct report_options *options, const char *path,
				  struct profile **ret);

// Opens the output and sets the view's colour and width to suit it. Closing reports write errors.
struct error *report_options_open_output(struct report_options *options, bool binary, FILE **ret);
struct error *report_options_close_output(const struct report_options *options, FILE *out);

void report_options_deinit(struct report_options *options);
