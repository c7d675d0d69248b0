// A question put to a profile, and the weighted stacks that answer it.
#pragma once

#include "report/profile.h"

enum metric {
	METRIC_NONE, // An overview; to query_run(), the default metric.
	METRIC_LIVE,
	METRIC_PEAK,
	METRIC_ALLOCATED,
	METRIC_GROWTH,
	METRIC_TEMPORARY,
	METRIC_LIVE_COUNT,
	METRIC_ALLOC_COUNT,
	METRIC_TEMPORARY_COUNT,
	METRIC_CPU,
	METRIC_COUNT,
};

enum metric_unit {
	UNIT_BYTES,
	UNIT_BLOCKS,
	UNIT_SAMPLES
};

struct metric_info {
	const char *name;  // As typed after -m.
	const char *title; // "Live memory"
	enum metric_unit unit;
	const char *unit_name; // "bytes", "blocks" or "samples"
	bool is_level;	       // It describes a moment, not a span.
};

const struct metric_info *metric_info(enum metric metric);
struct error *metric_parse(const char *text, enum metric *ret);

// A time since the start of the recording, or the name of a snapshot.
struct moment {
	bool given;
	bool is_time;
	uint64_t time_ns;
	const char *name; // The text as typed. A snapshot of that name wins over a time.
};

struct text_list {
	const char **items;
	size_t count, capacity;
};

// All zero but the metric selects everything. Within a list, any item may match.
struct query {
	enum metric metric;
	const char *heap;      // NULL: libc.malloc, or the recording's first heap if it lacks that.
	struct text_list pids; // Decimal numbers.
	struct text_list processes;	// Globs over the name.
	struct text_list threads;	// Ids, or globs over the name.
	struct text_list focus, ignore; // Extended regular expressions over function names.
	struct moment at, from, to;
};

// Whether it may select a part of a process, which figures of whole processes would not fit.
static inline bool query_splits_processes(const struct query *query)
{
	return query->focus.count || query->ignore.count || query->threads.count;
}

// The value is never 0. Several may have the same thread and stack.
struct selected_stack {
	uint32_t thread; // And through it, the process.
	uint32_t stack;
	uint32_t site;	 // PROFILE_NONE for METRIC_CPU.
	int64_t value;	 // Below 0 only for METRIC_GROWTH.
	int64_t blocks;	 // The blocks that a value in bytes is made of.
	uint64_t events; // For METRIC_CPU: see profile_cpu_sample.
	double variance; // Of value, from sampling. Variances of different stacks add up.
};

struct selection_quality {
	uint64_t samples, complete_stacks, lost;
};

struct selection {
	const struct profile *profile;
	const struct query *query;
	enum metric metric;
	const char *heap;	 // The heap's name; NULL for METRIC_CPU.
	bool is_at_end;		 // No later data is left out.
	bool has_snapshot;	 // A selected heap has one after --from, and by --to.
	uint64_t from_ns, to_ns; // The span or, for a live metric, the moment to_ns.
	VEC(struct selected_stack) stacks;
	int64_t total, total_blocks;
	uint64_t total_events;
	double variance;
	bool *process_selected; // By process: it passes the filters and has this kind of data.
	size_t process_count;	// How many do.
	bool matched;		// Some recorded stack passes the filters, whatever its value.
	struct selection_quality quality; // Of the selected processes.
};

// The selection points to profile and query. Errors: a bad regular expression, an unknown heap or
// snapshot name, --from after --to. Selecting nothing is not one; report/remarks.h says why.
struct error *query_run(const struct profile *profile, const struct query *query,
			struct selection *ret);

// The same with another metric than the query's, as overviews need.
struct error *query_run_metric(const struct profile *profile, const struct query *query,
			       enum metric metric, struct selection *ret);

bool selection_has_heap(const struct selection *selection, const struct profile_heap *heap);

// Accepts a zeroed selection.
void selection_deinit(struct selection *selection);

// For formats that show one metric, when none was given: live if there is heap data, else cpu.
enum metric query_default_metric(const struct profile *profile);

// The sampling variance of each byte, or each block, that a site is said to have.
double site_variance(const struct profile *profile, const struct profile_site *site,
		     enum metric_unit unit);

// What passes a query's filters, for views that walk the profile themselves.
struct query_filter {
	bool *process, *thread, *stack; // By index.
};

struct error *query_filter_init(struct query_filter *filter, const struct profile *profile,
				const struct query *query);
void query_filter_deinit(struct query_filter *filter);
