#include "report/json_writer.h"

#include "base/text.h"

#include <inttypes.h>
#include <math.h>

// Also escapes what a terminal or an old script engine would act on: C1 controls, U+2028, U+2029.
static void write_text(FILE *out, const char *text)
{
	putc_unlocked('"', out);
	for (size_t left = strlen(text), length; left; text += length, left -= length) {
		const unsigned char *bytes = (const unsigned char *)text;
		length = bytes[0] < 0x80 ? 1 : utf8_length(text, left);
		if (!length) {
			fputs("\\ufffd", out);
			length = 1;
		} else if (bytes[0] == '"' || bytes[0] == '\\') {
			fprintf(out, "\\%c", bytes[0]);
		} else if (bytes[0] < ' ' || bytes[0] == 0x7f ||
			   (bytes[0] == '<' && (bytes[1] == '/' || bytes[1] == '!'))) {
			fprintf(out, "\\u%04x", bytes[0]);
		} else if (bytes[0] == 0xc2 && bytes[1] < 0xa0) {
			fprintf(out, "\\u%04x", bytes[1]);
		} else if (bytes[0] == 0xe2 && bytes[1] == 0x80 && (bytes[2] & 0xfe) == 0xa8) {
			fprintf(out, "\\u202%d", bytes[2] - 0xa0);
		} else {
			for (size_t i = 0; i < length; i++)
				putc_unlocked(text[i], out);
		}
	}
	putc_unlocked('"', out);
}

static bool breaks_lines(const struct json_writer *json)
{
	return !json->compact && !json->one_line_depth;
}

static void new_line(const struct json_writer *json)
{
	fprintf(json->out, "\n%*s", 2 * (int)json->depth, "");
}

static void begin_value(struct json_writer *json, const char *key)
{
	if (json->needs_comma)
		putc_unlocked(',', json->out);
	if (json->depth && breaks_lines(json))
		new_line(json);
	else if (json->needs_comma && !json->compact)
		putc_unlocked(' ', json->out);
	if (key) {
		write_text(json->out, key);
		fputs(json->compact ? ":" : ": ", json->out);
	}
	json->needs_comma = true;
}

static void begin_group(struct json_writer *json, const char *key, char bracket)
{
	begin_value(json, key);
	putc_unlocked(bracket, json->out);
	json->depth++;
	json->needs_comma = false;
}

static void end_group(struct json_writer *json, char bracket)
{
	json->depth--;
	if (json->needs_comma && breaks_lines(json))
		new_line(json);
	if (json->one_line_depth > json->depth)
		json->one_line_depth = 0;
	putc_unlocked(bracket, json->out);
	json->needs_comma = true;
	if (!json->depth && !json->compact)
		putc_unlocked('\n', json->out);
}

void json_begin_object(struct json_writer *json, const char *key)
{
	begin_group(json, key, '{');
}

void json_begin_row(struct json_writer *json, const char *key)
{
	begin_group(json, key, '{');
	if (!json->one_line_depth)
		json->one_line_depth = json->depth;
}

void json_end_object(struct json_writer *json)
{
	end_group(json, '}');
}

void json_begin_array(struct json_writer *json, const char *key)
{
	begin_group(json, key, '[');
}

void json_end_array(struct json_writer *json)
{
	end_group(json, ']');
}

void json_string(struct json_writer *json, const char *key, const char *value)
{
	begin_value(json, key);
	if (value)
		write_text(json->out, value);
	else
		fputs("null", json->out);
}

void json_integer(struct json_writer *json, const char *key, int64_t value)
{
	begin_value(json, key);
	fprintf(json->out, "%" PRId64, value);
}

void json_number(struct json_writer *json, const char *key, double value)
{
	begin_value(json, key);
	if (isfinite(value))
		fprintf(json->out, "%.12g", value);
	else
		fputs("null", json->out);
}

void json_boolean(struct json_writer *json, const char *key, bool value)
{
	begin_value(json, key);
	fputs(value ? "true" : "false", json->out);
}
