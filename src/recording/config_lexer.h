// Splits protobuf text into tokens. It takes what people write and editors add: three kinds of
// comment, any line ending, a byte order mark, and no-break spaces pasted from web pages.
#pragma once

#include "base/buf.h"
#include "base/error.h"

// Both count from 1; columns count characters.
struct text_position {
	unsigned line;
	unsigned column;
};

enum token_kind {
	TOKEN_END,
	TOKEN_WORD,   // A name or a number.
	TOKEN_STRING, // Its text includes the quotes.
	TOKEN_MARK,   // One character of punctuation.
};

struct token {
	enum token_kind kind;
	const char *text;
	size_t length;
	struct text_position at;
};

struct lexer {
	const char *file;
	const char *next;
	const char *end;
	struct text_position at;
	struct token token; // The one being looked at.
};

// Call lexer_advance() for the first token.
void lexer_init(struct lexer *lexer, const char *file, const char *text, size_t size);
struct error *lexer_advance(struct lexer *lexer);

// Appends what the current string token stands for.
struct error *lexer_append_string(const struct lexer *lexer, struct buf *text);

// Puts FILE:LINE:COLUMN before the message and returns err.
struct error *error_at(struct error *err, const char *file, struct text_position at);
