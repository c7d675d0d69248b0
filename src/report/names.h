// The structure of demangled C++ and Rust names, and how to shorten them.
#pragma once

#include "base/macros.h"

// The qualified name lies in [start, end): after any return type and before any parameters.
struct name_parts {
	size_t start, end;
};

struct name_parts name_split(const char *name);

// Whether a user who typed this means the function: its whole name, or that without parameters,
// template arguments or outer namespaces.
bool name_answers_to(const char *name, const char *typed);

// Shortens names to at most width columns, dropping first what says least (return type, template
// arguments, parameters, outer namespaces), but never so that two different names become the same.
// The results are printable. Free them with names_free().
char **names_shorten(const char *const *names, size_t count, unsigned width);
char **names_shorten_each(const char *const *names, const unsigned *widths, size_t count);
void names_free(char **names, size_t count);

// One name without its return type and parameters, printable and in at most width columns.
char *name_gist(const char *name, unsigned width);

// The columns that printable text takes.
unsigned text_columns(const char *text);

// Printable text of at most width columns, with "…" for what was dropped from its middle.
char *text_fit(const char *text, unsigned width);

// The same, dropping from its end.
char *text_fit_start(const char *text, unsigned width);
