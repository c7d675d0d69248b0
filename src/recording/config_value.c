#include "recording/config_value.h"

#include "base/alloc.h"
#include "base/buf.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>

#define MAX_QUOTED_LENGTH 60

static bool is_pointer(const ProtobufCFieldDescriptor *field)
{
	return field->type == PROTOBUF_C_TYPE_STRING || field->type == PROTOBUF_C_TYPE_MESSAGE;
}

static size_t value_size(const ProtobufCFieldDescriptor *field)
{
	if (is_pointer(field))
		return sizeof(void *);
	return field->type == PROTOBUF_C_TYPE_UINT64 ? sizeof(uint64_t) : sizeof(uint32_t);
}

bool config_value_is_set(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
	const char *base = (const char *)message;
	if (is_pointer(field))
		return *(void *const *)(base + field->offset) != NULL;
	return *(const protobuf_c_boolean *)(base + field->quantifier_offset);
}

void *config_value_add(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field)
{
	char *base = (char *)message;
	if (field->label != PROTOBUF_C_LABEL_REPEATED) {
		if (!is_pointer(field))
			*(protobuf_c_boolean *)(base + field->quantifier_offset) = true;
		return base + field->offset;
	}
	size_t *count = (size_t *)(base + field->quantifier_offset);
	char **items = (char **)(base + field->offset);
	size_t size = value_size(field);
	if (!*count || is_power_of_two(*count))
		*items = xreallocarray(*items, MAX(*count * 2, 1), size);
	return memset(*items + size * (*count)++, 0, size);
}

struct error *config_value_unexpected(const struct lexer *lexer, const char *format, ...)
{
	CLEANUP(buf_deinit) struct buf wanted = { 0 };
	va_list arguments;
	va_start(arguments, format);
	buf_vprintf(&wanted, format, arguments);
	va_end(arguments);

	const struct token *token = &lexer->token;
	int length = (int)MIN(token->length, MAX_QUOTED_LENGTH);
	struct error *err;
	if (token->kind == TOKEN_END)
		err = error_create("expected %s, but the file ends", buf_text(&wanted));
	else if (token->kind == TOKEN_STRING)
		err = error_create("expected %s, but found the string %.*s", buf_text(&wanted),
				   length, token->text);
	else
		err = error_create("expected %s, but found '%.*s'", buf_text(&wanted), length,
				   token->text);
	return error_at(err, lexer->file, token->at);
}

// Decimal, even after a leading zero, as Perfetto reads it; or hexadecimal after 0x.
static bool parse_integer(const char *word, int64_t lowest, uint64_t highest, uint64_t *ret)
{
	bool negative = *word == '-';
	word += negative || *word == '+';
	if (!isdigit((unsigned char)*word))
		return false;
	char *end;
	errno = 0;
	uint64_t magnitude = strtoull(word, &end, strncasecmp(word, "0x", 2) ? 10 : 16);
	*ret = negative ? -magnitude : magnitude;
	return !*end && !errno && magnitude <= (negative ? -(uint64_t)lowest : highest);
}

static struct error *parse_whole_number(const struct lexer *lexer, const char *word,
					const ProtobufCFieldDescriptor *field, void *value)
{
	bool wide = field->type == PROTOBUF_C_TYPE_UINT64;
	bool is_signed = field->type == PROTOBUF_C_TYPE_INT32;
	uint64_t number, highest = wide ? UINT64_MAX : is_signed ? INT32_MAX : UINT32_MAX;
	int64_t lowest = is_signed ? INT32_MIN : 0;
	if (!parse_integer(word, lowest, highest, &number))
		return error_hint(
			config_value_unexpected(lexer, "a whole number for %s", field->name),
			"write digits with no quotes or unit, from %" PRId64 " to %" PRIu64, lowest,
			highest);
	if (wide)
		*(uint64_t *)value = number;
	else
		*(uint32_t *)value = (uint32_t)number;
	return NULL;
}

static struct error *parse_truth(const struct lexer *lexer, const char *word,
				 const ProtobufCFieldDescriptor *field, protobuf_c_boolean *value)
{
	static const char *const spellings[] = { "false", "true", "f", "t", "0", "1" };
	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
		if (!strcasecmp(word, spellings[i])) {
			*value = i % 2 == 1;
			return NULL;
		}
	}
	return config_value_unexpected(lexer, "true or false for %s", field->name);
}

static struct error *parse_enumerator(const struct lexer *lexer, const char *word,
				      const ProtobufCFieldDescriptor *field, int *value)
{
	const ProtobufCEnumDescriptor *type = field->descriptor;
	for (unsigned i = 0; i < type->n_values; i++) {
		if (!strcasecmp(word, type->values[i].name)) {
			*value = type->values[i].value;
			return NULL;
		}
	}
	uint64_t number;
	if (parse_integer(word, 0, INT32_MAX, &number)) {
		*value = (int)number;
		return NULL;
	}
	// The first value of each of Perfetto's enumerations stands for none.
	CLEANUP(buf_deinit) struct buf names = { 0 };
	for (unsigned i = 1; i < type->n_values; i++)
		buf_printf(&names, "%s%s", i > 1 ? ", " : "", type->values[i].name);
	return error_hint(config_value_unexpected(lexer, "a value for %s", field->name),
			  "write one of these, without quotes: %s", buf_text(&names));
}

// Strings that follow each other are one.
static struct error *parse_string(struct lexer *lexer, const ProtobufCFieldDescriptor *field,
				  char **value)
{
	if (lexer->token.kind != TOKEN_STRING)
		return config_value_unexpected(lexer, "a string in quotes for %s", field->name);
	struct buf text = { 0 };
	struct error *err = NULL;
	while (!err && lexer->token.kind == TOKEN_STRING)
		err = lexer_append_string(lexer, &text) ?: lexer_advance(lexer);
	*value = buf_take(&text);
	return err;
}

struct error *config_value_parse(struct lexer *lexer, const ProtobufCFieldDescriptor *field,
				 void *value)
{
	if (field->type == PROTOBUF_C_TYPE_STRING)
		return parse_string(lexer, field, value);
	const struct token *token = &lexer->token;
	CLEANUP(drop_free)
	char *word = xstrndup(token->text, token->kind == TOKEN_WORD ? token->length : 0);
	struct error *err;
	if (field->type == PROTOBUF_C_TYPE_BOOL)
		err = parse_truth(lexer, word, field, value);
	else if (field->type == PROTOBUF_C_TYPE_ENUM)
		err = parse_enumerator(lexer, word, field, value);
	else
		err = parse_whole_number(lexer, word, field, value);
	return err ?: lexer_advance(lexer);
}
