// Writes JSON to a stream, placing commas and line breaks itself. Strings may hold any bytes: what
// is not UTF-8 becomes U+FFFD, and "</" is escaped, so the output is safe inside a <script> too.
#pragma once

#include "base/macros.h"

#include <stdio.h>

// Initialise with { .out = stream }.
struct json_writer {
	FILE *out;
	bool compact; // No line breaks or spaces.
	unsigned depth;
	unsigned one_line_depth; // The depth from which values stay on one line; 0 if none.
	bool needs_comma;
};

// The key is NULL inside an array and at the top.
void json_begin_object(struct json_writer *json, const char *key);
void json_begin_row(struct json_writer *json, const char *key); // An object on one line.
void json_end_object(struct json_writer *json);
void json_begin_array(struct json_writer *json, const char *key);
void json_end_array(struct json_writer *json);
void json_string(struct json_writer *json, const char *key, const char *value); // NULL is null.
void json_integer(struct json_writer *json, const char *key, int64_t value);
void json_number(struct json_writer *json, const char *key, double value); // NaN is null.
void json_boolean(struct json_writer *json, const char *key, bool value);
