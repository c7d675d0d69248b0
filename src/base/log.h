// cairn's own words, on standard error, a line at a time from any thread. Control characters in
// them are escaped, so names from outside may be passed as they are.
#pragma once

#include "base/macros.h"

void log_info(const char *format, ...) PRINTF_LIKE(1);	  // "cairn: ..."
void log_warning(const char *format, ...) PRINTF_LIKE(1); // "cairn: warning: ..."

// `hints` is NULL, or holds one remedy on each line.
void log_with_hints(const char *label, const char *message, const char *hints);
