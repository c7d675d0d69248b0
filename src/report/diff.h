// What changed between two recordings.
//
// Both are laid over one profile whose stacks are told apart by the names of their functions alone,
// so that two builds compare. Values are estimates of the truth, not numbers of samples, so that
// recordings made at different rates compare too.
#pragma once

#include "base/intern.h"
#include "base/units.h"
#include "report/format.h"
#include "report/remarks.h"

enum diff_side {
	SIDE_OLD,
	SIDE_NEW,
	SIDE_COUNT
};

enum diff_unit {
	DIFF_BYTES,
	DIFF_BLOCKS,
	DIFF_NANOSECONDS,
	DIFF_EVENTS,
	DIFF_SAMPLES
};

struct diff_amount {
	int64_t values[SIDE_COUNT];
	double variance; // Of the change, from sampling.
};

static inline int64_t change_of(const struct diff_amount *amount)
{
	return amount->values[SIDE_NEW] - amount->values[SIDE_OLD];
}

static inline void diff_amount_add(struct diff_amount *sum, const struct diff_amount *more)
{
	sum->values[SIDE_OLD] += more->values[SIDE_OLD];
	sum->values[SIDE_NEW] += more->values[SIDE_NEW];
	sum->variance += more->variance;
}

static inline const char *diff_side_name(enum diff_side side)
{
	return side == SIDE_OLD ? "old" : "new";
}

struct diff_stack {
	uint32_t stack; // In the merged profile.
	struct diff_amount amount;
};

typedef VEC(struct diff_stack) diff_stacks;

struct diff_function {
	uint32_t function; // In the merged profile.
	struct diff_amount self;
	struct diff_amount total;	  // Its variance is not worked out.
	const struct profile_frame *line; // A merged frame that best explains `self`, or NULL.
};

// One metric. Lists hold what has a value on either side, the largest change first.
struct comparison {
	enum metric metric;
	enum diff_unit unit;
	struct selection selections[SIDE_COUNT]; // Of the recordings themselves, in `unit`.
	struct diff_amount total;
	diff_stacks stacks;
	diff_stacks blamed_stacks; // The same, each ending where it counts as self.
	VEC(struct diff_function) functions;
	struct remarks remarks;
};

struct diff {
	const struct profile *profiles[SIDE_COUNT];
	// Only mappings, functions, frames and stacks are filled in. A frame has no line if its
	// stack stands for several.
	struct profile merged;
	uint32_t *merged_stacks[SIDE_COUNT]; // By the recording's stack.
	uint32_t first_frames[SIDE_COUNT];   // Where the recording's frames are among the merged.
	struct interner names;
	bool is_overview;		    // No metric was asked for.
	VEC(struct comparison) comparisons; // At least one.
};

// The profiles and the query must outlive the diff. Deinitialise it even after an error.
struct error *diff_init(struct diff *diff, const struct profile *old, const struct profile *new,
			const struct query *query);
void diff_deinit(struct diff *diff);

// Fills in `merged` and what leads to it.
void diff_merge_profiles(struct diff *diff);

// Sets `line` in the comparison's functions, which are still indexed by function.
void diff_find_lines(const struct diff *diff, const struct comparison *comparison,
		     struct diff_function *functions);

// The comparison that a format with room for only one shows.
const struct comparison *diff_main_comparison(const struct diff *diff);

// The remarks of all comparisons, each once. The caller deinitialises them.
struct remarks diff_remarks(const struct diff *diff);

const char *diff_unit_name(enum diff_unit unit);
struct short_text diff_figure(enum diff_unit unit, int64_t value);
struct short_text diff_signed_figure(enum diff_unit unit, int64_t change); // "+1.50 MiB"

// How far a value may rise by chance alone, in all but one of 700 comparisons. A diff makes
// hundreds, so the 95% margin would point at innocent functions in each.
double diff_noise(const struct diff_amount *amount);
bool diff_within_noise(const struct diff_amount *amount);

// The caller checks the stream for write errors.
void diff_write_text(const struct diff *diff, const struct report_view *view, FILE *out);
void diff_write_json(const struct diff *diff, const struct report_view *view, FILE *out);
void diff_write_folded(const struct diff *diff, const struct report_view *view, FILE *out);
void diff_write_html(const struct diff *diff, const struct report_view *view, FILE *out);
