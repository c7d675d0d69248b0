#include "base/text.h"

#include <ctype.h>

size_t utf8_length(const char *text, size_t size)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const unsigned char *bytes = (const unsigned char *)text;
	if (bytes[0] < 0x80)
		return 1;
	size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
	if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || length > size)
		return 0;
	uint32_t code = bytes[0] & (0x7f >> length);
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	bool surrogate = code >= 0xd800 && code <= 0xdfff;
	return code < smallest[length] || code > 0x10ffff || surrogate ? 0 : length;
}

void text_append_printable(struct buf *out, const char *text, size_t size)
{
	while (size) {
		const unsigned char *bytes = (const unsigned char *)text;
		size_t length = utf8_length(text, size);
		bool control = bytes[0] < 0x20 || bytes[0] == 0x7f ||
			       (length == 2 && bytes[0] == 0xc2 && bytes[1] < 0xa0);
		if (length && !control) {
			buf_append(out, text, length);
		} else {
			buf_printf(out, "\\x%02x", bytes[0]);
			length = 1;
		}
		text += length;
		size -= length;
	}
}

void text_append_shell_word(struct buf *out, const char *word)
{
	bool plain = *word;
	for (const char *at = word; *at; at++)
		plain &= isalnum((unsigned char)*at) || strchr("_-+=/.,:@%", *at);
	if (plain) {
		buf_puts(out, word);
		return;
	}
	buf_putc(out, '\'');
	for (; *word; word++) {
		if (*word == '\'')
			buf_puts(out, "'\\''");
		else
			buf_putc(out, *word);
	}
	buf_putc(out, '\'');
}

bool text_ends_with(const char *text, const char *suffix)
{
	size_t length = strlen(text), suffix_length = strlen(suffix);
	return length >= suffix_length && !strcmp(text + length - suffix_length, suffix);
}

static bool within_edits(const char *a, const char *b, int edits)
{
	for (; *a && tolower((unsigned char)*a) == tolower((unsigned char)*b); a++)
		b++;
	if (!*a || !*b)
		return strlen(a) + strlen(b) <= (size_t)edits;
	if (!edits--)
		return false;
	bool swapped = a[0] == b[1] && a[1] == b[0];
	return within_edits(a + 1, b, edits) || within_edits(a, b + 1, edits) ||
	       within_edits(a + 1, b + 1, edits) || (swapped && within_edits(a + 2, b + 2, edits));
}

bool text_is_near(const char *typed, const char *known)
{
	return within_edits(typed, known, strlen(known) > 5 ? 2 : 1);
}
