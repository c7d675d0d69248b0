// What a reader must know to trust the numbers: what was lost, cut, unnamed or never recorded, and
// why a selection is empty. Every format shows these.
#pragma once

#include "report/query.h"

enum remark_level {
	REMARK_INFO,
	REMARK_DEFINITION, // What a figure means. Text says it in the heading instead.
	REMARK_WARNING,	   // The numbers are incomplete, or there are none.
};

struct remark {
	enum remark_level level;
	char *text;	    // May quote names from the recording as they are.
	char *hint;	    // Or NULL.
	bool from_recorder; // It was also said while recording.
};

struct remarks {
	struct remark *items;
	size_t count, capacity;
};

// Both append, and leave out what the list already says.
void remarks_add_file(struct remarks *remarks, const struct profile *profile);
void remarks_add_selection(struct remarks *remarks, const struct selection *selection);

// Appends unless the list says it already. The hint may be NULL.
void remarks_add(struct remarks *remarks, enum remark_level level, const char *hint,
		 const char *format, ...) PRINTF_LIKE(4);

// The part of remarks_add_selection() that is about missing names and lines.
void remarks_add_symbols(struct remarks *remarks, const struct selection *selection);

// Writes the warnings to standard error, for formats that have no room for them.
void remarks_warn(const struct remarks *remarks);

// Adds the array "notes" to the open object.
struct json_writer;
void remarks_write_json(struct json_writer *json, const struct remarks *remarks);

void remarks_deinit(struct remarks *remarks);

// Why a limit cannot be checked against this selection (nothing matched, records were lost, the
// file is cut), or NULL if it can.
struct error *selection_check_gate(const struct selection *selection);
