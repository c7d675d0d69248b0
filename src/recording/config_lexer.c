#include "recording/config_lexer.h"

#include <ctype.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct error *error_at(struct error *err, const char *file, struct text_position at)
{
	return error_wrap(err, "%s:%u:%u", file, at.line, at.column);
}

static bool looking_at(const struct lexer *lexer, const char *text)
{
	size_t length = strlen(text);
	return (size_t)(lexer->end - lexer->next) >= length && !memcmp(lexer->next, text, length);
}

static bool at_line_end(const struct lexer *lexer)
{
	return lexer->next == lexer->end || *lexer->next == '\n' || *lexer->next == '\r';
}

static void step(struct lexer *lexer)
{
	char c = *lexer->next++;
	if (c == '\n' || (c == '\r' && !looking_at(lexer, "\n")))
		lexer->at = (struct text_position){ lexer->at.line + 1, 1 };
	else if ((c & 0xc0) != 0x80)
		lexer->at.column++;
}

static bool skip(struct lexer *lexer, const char *text)
{
	if (!looking_at(lexer, text))
		return false;
	for (size_t left = strlen(text); left; left--)
		step(lexer);
	return true;
}

void lexer_init(struct lexer *lexer, const char *file, const char *text, size_t size)
{
	*lexer = (struct lexer){ .file = file, .next = text, .end = text + size };
	skip(lexer, BYTE_ORDER_MARK);
	lexer->at = (struct text_position){ 1, 1 };
}

static bool skip_blank(struct lexer *lexer)
{
	// No-break spaces, the zero-width space, and the end-of-file mark of DOS.
	static const char *const blanks[] = { "\u00a0", "\u202f", "\u200b", BYTE_ORDER_MARK,
					      "\x1a" };
	if (isspace((unsigned char)*lexer->next)) {
		step(lexer);
		return true;
	}
	for (size_t i = 0; i < ARRAY_SIZE(blanks); i++) {
		if (skip(lexer, blanks[i]))
			return true;
	}
	return false;
}

static struct error *skip_to_token(struct lexer *lexer)
{
	while (lexer->next < lexer->end) {
		struct text_position start = lexer->at;
		if (skip(lexer, "#") || skip(lexer, "//")) {
			while (!at_line_end(lexer))
				step(lexer);
		} else if (skip(lexer, "/*")) {
			while (!skip(lexer, "*/")) {
				if (lexer->next == lexer->end)
					return error_at(
						error_create("this comment is never closed"),
						lexer->file, start);
				step(lexer);
			}
		} else if (!skip_blank(lexer)) {
			break;
		}
	}
	return NULL;
}

static bool is_word_character(char c)
{
	return isalnum((unsigned char)c) || c == '_' || c == '.' || c == '-' || c == '+';
}

static struct error *scan_string(struct lexer *lexer)
{
	char quote[] = { *lexer->next, '\0' };
	step(lexer);
	while (!skip(lexer, quote)) {
		skip(lexer, "\\");
		if (at_line_end(lexer))
			return error_create("this string has no closing %s on its line", quote);
		step(lexer);
	}
	return NULL;
}

static struct error *stray_character(const struct lexer *lexer)
{
	unsigned char c = *lexer->next;
	static const char *const curly_quotes[] = { "\u2018", "\u2019", "\u201c", "\u201d",
						    "\u201e" };
	for (size_t i = 0; i < ARRAY_SIZE(curly_quotes); i++) {
		if (looking_at(lexer, curly_quotes[i]))
			return error_hint(error_create("unexpected curly quote"),
					  "put strings between straight quotes, as in \"nginx\"");
	}
	if (c < 0x80 && isprint(c))
		return error_create("unexpected '%c'", c);
	return error_create("unexpected byte 0x%02x", c);
}

struct error *lexer_advance(struct lexer *lexer)
{
	struct error *err = skip_to_token(lexer);
	if (err)
		return err;
	struct token *token = &lexer->token;
	*token = (struct token){ .kind = TOKEN_END, .text = lexer->next, .at = lexer->at };
	if (lexer->next == lexer->end)
		return NULL;
	char c = *lexer->next;
	if (is_word_character(c)) {
		token->kind = TOKEN_WORD;
		while (lexer->next < lexer->end && is_word_character(*lexer->next))
			step(lexer);
	} else if (c == '"' || c == '\'') {
		token->kind = TOKEN_STRING;
		err = scan_string(lexer);
	} else if (c && strchr("{}<>[]:,;/", c)) {
		token->kind = TOKEN_MARK;
		step(lexer);
	} else {
		err = stray_character(lexer);
	}
	token->length = (size_t)(lexer->next - token->text);
	return error_at(err, lexer->file, token->at);
}

// Reads up to `limit` digits. Returns -1 if there is none.
static int32_t read_digits(const char **next, int base, unsigned limit)
{
	static const char digits[] = "0123456789abcdef";
	int64_t value = -1;
	for (; limit; limit--, ++*next) {
		const char *digit = memchr(digits, tolower((unsigned char)**next), (size_t)base);
		if (!digit)
			break;
		value = MAX(value, 0) * base + (digit - digits);
	}
	return (int32_t)MIN(value, INT32_MAX);
}

static char *put_utf8(char *out, int32_t code)
{
	if (code < 0x80) {
		*out++ = (char)code;
		return out;
	}
	int tail = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
	*out++ = (char)(0xff80 >> tail | code >> 6 * tail);
	while (tail--)
		*out++ = (char)(0x80 | (code >> 6 * tail & 0x3f));
	return out;
}

// Decodes what follows a backslash; the closing quote keeps it within the token. An escape that
// means nothing keeps its backslash, since other data sources' patterns are full of them.
static char *put_escape(char *out, const char **next)
{
	static const char letters[] = "abfnrtv\\'\"?", meanings[] = "\a\b\f\n\r\t\v\\'\"?";
	const char *after = *next + 1;
	const char *letter = memchr(letters, **next, sizeof(letters) - 1);
	int32_t code = -1;
	if (letter) {
		code = (unsigned char)meanings[letter - letters];
	} else if (**next == 'u' || **next == 'U') {
		code = read_digits(&after, 16, **next == 'u' ? 4 : 8);
		if (code >= 0 && code <= 0x10ffff) {
			*next = after;
			return put_utf8(out, code);
		}
	} else if (**next == 'x') {
		code = read_digits(&after, 16, 2);
	} else {
		after = *next;
		code = read_digits(&after, 8, 3);
	}
	if (code < 0 || code > 0xff) {
		*out++ = '\\';
		return out;
	}
	*next = after;
	*out++ = (char)code;
	return out;
}

struct error *lexer_append_string(const struct lexer *lexer, struct buf *text)
{
	const struct token *token = &lexer->token;
	char *start = buf_room(text, token->length), *out = start;
	const char *next = token->text + 1, *end = token->text + token->length - 1;
	while (next < end) {
		char c = *next++;
		if (c == '\\')
			out = put_escape(out, &next);
		else
			*out++ = c;
	}
	text->size += (size_t)(out - start);
	if (memchr(start, '\0', (size_t)(out - start)))
		return error_at(error_create("a string cannot hold a zero byte"), lexer->file,
				token->at);
	return NULL;
}
