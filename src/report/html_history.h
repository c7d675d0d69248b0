// A profile's history for the HTML page, which can be narrowed to any of a few hundred moments.
// What happened between two of them is added up, so the page's size does not follow the run's
// length.
#pragma once

#include "report/html_page.h"
#include "report/query.h"

struct html_change {
	uint32_t site; // Indexes the history's sites.
	uint32_t moment;
	struct heap_counts rise;
};

struct html_samples {
	uint32_t thread, stack, moment;
	uint64_t weight, events;
};

struct html_history {
	const struct profile *profile;
	const struct query_filter *filter;
	uint32_t slices;
	VEC(uint64_t) moments; // Rising.
	VEC(uint32_t) sites;   // Those that pass the filter.
	VEC(struct html_change) changes;
	VEC(struct html_samples) samples;
};

// The ends of the span become moments.
void html_history_init(struct html_history *history, const struct profile *profile,
		       const struct query_filter *filter, uint64_t from_ns, uint64_t to_ns);
void html_history_deinit(struct html_history *history);

// Marks the stacks that it refers to.
bool *html_history_used_stacks(const struct html_history *history);

// Adds "moments", "slices", "snapshots", "sites" and "changes" to the open object.
void html_history_write_heaps(const struct html_history *history, struct json_writer *json,
			      const uint32_t *stack_numbers);

// Adds "rows".
void html_history_write_cpu(const struct html_history *history, struct json_writer *json,
			    const uint32_t *stack_numbers);
