// Single values of a text config, stored in protobuf-c's structures.
#pragma once

#include "recording/config_lexer.h"

#include <protobuf-c/protobuf-c.h>

// Whether a field that is not repeated has a value already.
bool config_value_is_set(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field);

// Returns zeroed room for one more value of the field, which now counts as set.
void *config_value_add(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field);

// Reads a number, truth value, enumerator or string for the field, and moves past it.
struct error *config_value_parse(struct lexer *lexer, const ProtobufCFieldDescriptor *field,
				 void *value);

// "expected WHAT, but found ...", at the current token.
struct error *config_value_unexpected(const struct lexer *lexer, const char *format, ...)
	PRINTF_LIKE(2);
