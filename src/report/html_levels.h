// The curves of the HTML page's timeline.
#pragma once

#include "report/html_page.h"
#include "report/query.h"

// Adds "heaps" and, if there are readings, "resident" to the open object. Processes that do not
// pass the filter have no curves.
void html_write_levels(struct json_writer *json, const struct profile *profile,
		       const struct query *query, const struct query_filter *filter);
