// Text that came from outside, made safe for where it goes.
#pragma once

#include "base/buf.h"

// The length of the well-formed UTF-8 character at `text`, or 0. `size` is at least 1.
size_t utf8_length(const char *text, size_t size);

// For a terminal: control characters and bytes that are not UTF-8 become \xNN.
void text_append_printable(struct buf *out, const char *text, size_t size);

// As one word for a shell, quoted only if it needs to be.
void text_append_shell_word(struct buf *out, const char *word);

static inline bool text_starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

bool text_ends_with(const char *text, const char *suffix);

// Whether `typed` is within a slip or two of `known`, for "did you mean".
bool text_is_near(const char *typed, const char *known);
