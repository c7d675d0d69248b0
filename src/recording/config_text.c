#include "recording/config_text.h"

#include "base/text.h"
#include "recording/config_value.h"

#include <ctype.h>
#include <string.h>

#define MAX_WARNINGS 20
#define MAX_NAME_LENGTH 80

struct parser {
	struct lexer lexer;
	struct config_places *places;
	config_warn_fn *warn;
	unsigned warnings;
	unsigned depth;
};

// A field being read. With no descriptor, its value is skipped.
struct assignment {
	ProtobufCMessage *message;
	const ProtobufCFieldDescriptor *field;
	struct token name;
};

static bool at_mark(const struct parser *parser, const char *marks)
{
	const struct token *token = &parser->lexer.token;
	return token->kind == TOKEN_MARK && strchr(marks, *token->text);
}

static struct error *skip_mark(struct parser *parser, const char *marks)
{
	return at_mark(parser, marks) ? lexer_advance(&parser->lexer) : NULL;
}

static const char *similar_field(const ProtobufCMessageDescriptor *type, const char *name)
{
	const char *longer = NULL;
	for (unsigned i = 0; i < type->n_fields; i++) {
		const char *known = type->fields[i].name;
		if (text_is_near(name, known) || !strcasecmp(name, known))
			return known;
		if (!longer && strlen(name) > 4 && text_starts_with(known, name))
			longer = known;
	}
	return longer;
}

// A DataSourceConfig has a field for each of Perfetto's many data sources.
static bool is_for_another_source(const ProtobufCMessageDescriptor *type, const char *name)
{
	return type == &config__data_source__descriptor && strstr(name, "config") &&
	       !similar_field(type, name);
}

static const ProtobufCFieldDescriptor *find_field(struct parser *parser,
						  const ProtobufCMessageDescriptor *type)
{
	const struct token *token = &parser->lexer.token;
	CLEANUP(drop_free) char *name = xstrndup(token->text, MIN(token->length, MAX_NAME_LENGTH));
	const ProtobufCFieldDescriptor *field =
		protobuf_c_message_descriptor_get_field_by_name(type, name);
	if (field || parser->warnings == MAX_WARNINGS || is_for_another_source(type, name))
		return field;
	struct error *warning = error_create("skipping the unknown field %s", name);
	const char *similar = similar_field(type, name);
	if (similar)
		error_hint(warning, "did you mean %s?", similar);
	parser->warnings++;
	parser->warn(error_at(warning, parser->lexer.file, token->at));
	return NULL;
}

static struct error *parse_field(struct parser *parser, ProtobufCMessage *message);

// Reads from an opening brace past its partner. The message is NULL if they are to be skipped.
static struct error *parse_braces(struct parser *parser, ProtobufCMessage *message)
{
	struct lexer *lexer = &parser->lexer;
	struct token opening = lexer->token;
	const char *closing = *opening.text == '{' ? "}" : ">";
	if (++parser->depth > CONFIG_MAX_DEPTH)
		return error_at(error_create("braces nest more than %d deep", CONFIG_MAX_DEPTH),
				lexer->file, opening.at);
	struct error *err = lexer_advance(lexer);
	while (!err && !at_mark(parser, closing)) {
		if (lexer->token.kind == TOKEN_END)
			return error_at(error_create("this '%c' is never closed", *opening.text),
					lexer->file, opening.at);
		err = parse_field(parser, message);
	}
	parser->depth--;
	return err ?: lexer_advance(lexer);
}

static struct error *skip_value(struct parser *parser, const struct token *name)
{
	struct lexer *lexer = &parser->lexer;
	if (at_mark(parser, "{<"))
		return parse_braces(parser, NULL);
	if (lexer->token.kind == TOKEN_WORD)
		return lexer_advance(lexer);
	if (lexer->token.kind != TOKEN_STRING)
		return config_value_unexpected(lexer, "a value for %.*s",
					       (int)MIN(name->length, MAX_NAME_LENGTH), name->text);
	struct error *err = NULL;
	while (!err && lexer->token.kind == TOKEN_STRING)
		err = lexer_advance(lexer);
	return err;
}

static struct error *parse_message(struct parser *parser, const struct assignment *to, size_t place)
{
	if (!at_mark(parser, "{<"))
		return config_value_unexpected(&parser->lexer, "'{' after %s", to->field->name);
	const ProtobufCMessageDescriptor *type = to->field->descriptor;
	ProtobufCMessage *child = xmalloc(type->sizeof_message);
	protobuf_c_message_init(type, child);
	*(ProtobufCMessage **)config_value_add(to->message, to->field) = child;
	struct error *err = parse_braces(parser, type->n_fields ? child : NULL);
	parser->places->fields.items[place].message = child;
	parser->places->fields.items[place].end = parser->places->fields.count;
	return err;
}

static struct error *parse_value(struct parser *parser, const struct assignment *to)
{
	if (!to->field)
		return skip_value(parser, &to->name);
	if (to->field->label != PROTOBUF_C_LABEL_REPEATED &&
	    config_value_is_set(to->message, to->field))
		return error_at(
			error_create("%s is given twice, and takes one value", to->field->name),
			parser->lexer.file, to->name.at);
	size_t place = parser->places->fields.count;
	VEC_PUSH(&parser->places->fields,
		 (struct config_place){ .name = to->field->name, .at = to->name.at });
	if (to->field->type == PROTOBUF_C_TYPE_MESSAGE)
		return parse_message(parser, to, place);
	return config_value_parse(&parser->lexer, to->field,
				  config_value_add(to->message, to->field));
}

static struct error *parse_list(struct parser *parser, const struct assignment *to)
{
	struct error *err = lexer_advance(&parser->lexer);
	while (!err && !at_mark(parser, "]"))
		err = parse_value(parser, to) ?: skip_mark(parser, ",");
	return err ?: lexer_advance(&parser->lexer);
}

// Moves to the end of a name such as [com.example.extension].
static struct error *skip_extension_name(struct parser *parser)
{
	struct error *err = lexer_advance(&parser->lexer);
	while (!err && (parser->lexer.token.kind == TOKEN_WORD || at_mark(parser, "/")))
		err = lexer_advance(&parser->lexer);
	if (!err && !at_mark(parser, "]"))
		return config_value_unexpected(&parser->lexer, "']'");
	return err;
}

static struct error *parse_field(struct parser *parser, ProtobufCMessage *message)
{
	struct lexer *lexer = &parser->lexer;
	struct assignment to = { .message = message, .name = lexer->token };
	struct error *err = NULL;
	if (at_mark(parser, "["))
		err = skip_extension_name(parser);
	else if (to.name.kind != TOKEN_WORD || !isalpha((unsigned char)*to.name.text))
		err = config_value_unexpected(lexer, "a field name");
	else if (message)
		to.field = find_field(parser, message->descriptor);
	err = err ?: lexer_advance(lexer) ?: skip_mark(parser, ":");
	if (err)
		return err;
	err = at_mark(parser, "[") ? parse_list(parser, &to) : parse_value(parser, &to);
	return err ?: skip_mark(parser, ",;");
}

struct error *config_text_parse(const char *text, size_t size, config_warn_fn *warn,
				Config__Trace *trace, struct config_places *places)
{
	struct parser parser = { .places = places, .warn = warn };
	lexer_init(&parser.lexer, places->file, text, size);
	struct error *err = lexer_advance(&parser.lexer);
	while (!err && parser.lexer.token.kind != TOKEN_END)
		err = parse_field(&parser, &trace->base);
	return err;
}

static bool is_name_character(char c)
{
	return isalnum((unsigned char)c) || c == '_';
}

// Where the text has the name as a whole word, or NULL.
static const char *find_name(const char *text, const char *name)
{
	for (const char *at = text; (at = strstr(at, name)); at++) {
		if ((at == text || !is_name_character(at[-1])) &&
		    !is_name_character(at[strlen(name)]))
			return at;
	}
	return NULL;
}

// Follows the names in the text, such as "timebase: counter", inwards from a message's place.
static const struct config_place *innermost_named(const struct config_places *places, size_t index,
						  const char *text)
{
	const struct config_place *outer = &places->fields.items[index];
	const char *first = NULL;
	for (size_t i = index + 1; i < outer->end; i++) {
		const char *mention = find_name(text, places->fields.items[i].name);
		if (mention && (!first || mention < first)) {
			first = mention;
			index = i;
		}
	}
	return first ? innermost_named(places, index, first) : outer;
}

struct error *config_text_locate(const struct config_places *places, const void *message,
				 struct error *err)
{
	for (size_t i = 0; err && i < places->fields.count; i++) {
		if (message && places->fields.items[i].message == message)
			return error_at(err, places->file,
					innermost_named(places, i, err->message)->at);
	}
	return error_wrap(err, "%s", places->file);
}
