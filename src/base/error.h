// An error names the action, the cause and, when one is known, the remedy. It travels up by return
// value (NULL means success) and is printed once, by the command:
//
//   cairn: cannot sample process 4242: Permission denied
//     hint: kernel.perf_event_paranoid is 3; set it to 2 or run as root
#pragma once

#include "base/macros.h"

struct error {
	char *message;
	char *hint; // NULL, or one remedy on each line.
	int errnum; // 0 unless the cause was a failed system call.
};

struct error *error_create(const char *format, ...) PRINTF_LIKE(1);

// Appends ": " and the text of errnum.
struct error *error_from_errno(int errnum, const char *format, ...) PRINTF_LIKE(2);

// Adds a remedy and returns err.
struct error *error_hint(struct error *err, const char *format, ...) PRINTF_LIKE(2);

// Puts the text and ": " before the message and returns err. NULL stays NULL.
struct error *error_wrap(struct error *err, const char *format, ...) PRINTF_LIKE(2);

// These three destroy the error and accept NULL. The last two write to standard error.
void error_destroy(struct error *err);
void error_report(struct error *err);
void error_warn(struct error *err);

// The static analyzer does not see into error.c, and would follow paths where these give NULL.
#if defined(__clang_analyzer__) && !defined(ERROR_IMPLEMENTATION)
static inline struct error *never_null(struct error *err)
{
	if (!err)
		__builtin_unreachable();
	return err;
}
#define error_create(...) never_null(error_create(__VA_ARGS__))
#define error_from_errno(...) never_null(error_from_errno(__VA_ARGS__))
#define error_hint(...) never_null(error_hint(__VA_ARGS__))
#endif
