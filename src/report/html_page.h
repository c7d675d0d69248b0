// What the HTML pages of a recording and of a diff share. A page is the template that the build
// makes from src/report/html, with JSON inside; html/types.d.ts describes that JSON.
#pragma once

#include "report/json_writer.h"
#include "report/profile.h"

// Writes the page up to its data, and opens the data's object.
struct json_writer html_page_begin(FILE *out);
void html_page_end(struct json_writer *json);

// An array of one integer for each item of a vector. The expression may refer to `item`.
#define HTML_COLUMN(json, key, vec, expression)                          \
	({                                                               \
		json_begin_array(json, key);                             \
		VEC_EACH(item, vec)                                      \
			json_integer(json, NULL, (int64_t)(expression)); \
		json_end_array(json);                                    \
	})

// Writes the stacks that are set in `used`, their callers, and only the names that they need.
// Returns their numbers in the page, by stack; the caller frees them.
uint32_t *html_write_stacks(struct json_writer *json, const struct profile *profile,
			    const bool *used);
