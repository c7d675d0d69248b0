// Walks the fields of an encoded protobuf message in place. Reports read millions of small messages
// and skip whatever they do not know, so nothing here allocates or copies.
#pragma once

#include "base/macros.h"

#include <string.h>

enum field_type {
	FIELD_VARINT = 0,
	FIELD_FIXED64 = 1,
	FIELD_BYTES = 2,
	FIELD_FIXED32 = 5
};

struct fields {
	const uint8_t *next, *end;
	bool malformed;
};

// Whatever the type, all members may be read: a number has no bytes, and bytes have the value 0.
struct field {
	uint32_t number;
	enum field_type type;
	uint64_t value;
	const uint8_t *bytes;
	size_t size;
};

static inline struct fields fields_of(const uint8_t *bytes, size_t size)
{
	return (struct fields){ .next = bytes, .end = size ? bytes + size : bytes };
}

static inline struct fields fields_in(const struct field *message)
{
	return fields_of(message->bytes, message->size);
}

// Also reads the items of a packed field.
static inline bool fields_varint(struct fields *fields, uint64_t *ret)
{
	uint64_t value = 0;
	for (unsigned shift = 0; shift < 64 && fields->next < fields->end; shift += 7) {
		uint8_t byte = *fields->next++;
		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80) {
			*ret = value;
			return true;
		}
	}
	return false;
}

static inline bool fields_fixed(struct fields *fields, size_t size, uint64_t *ret)
{
	if (size > (size_t)(fields->end - fields->next))
		return false;
	memcpy(ret, fields->next, size);
	fields->next += size;
	return true;
}

static inline bool fields_payload(struct fields *fields, struct field *field)
{
	uint64_t size;
	switch (field->type) {
	case FIELD_VARINT:
		return fields_varint(fields, &field->value);
	case FIELD_FIXED64:
		return fields_fixed(fields, sizeof(uint64_t), &field->value);
	case FIELD_FIXED32:
		return fields_fixed(fields, sizeof(uint32_t), &field->value);
	case FIELD_BYTES:
		if (!fields_varint(fields, &size) || size > (size_t)(fields->end - fields->next))
			return false;
		field->bytes = fields->next;
		field->size = size;
		fields->next += size;
		return true;
	}
	return false;
}

// Returns false at the end of the message, and at the first field that is malformed.
static inline bool fields_next(struct fields *fields, struct field *ret)
{
	if (fields->next == fields->end)
		return false;
	uint64_t tag;
	if (LIKELY(fields_varint(fields, &tag) && tag >= 8 && tag <= UINT32_MAX)) {
		*ret = (struct field){ .number = tag >> 3, .type = tag & 7, .bytes = fields->next };
		if (LIKELY(fields_payload(fields, ret)))
			return true;
	}
	fields->malformed = true;
	fields->next = fields->end;
	return false;
}

// NOLINTBEGIN(bugprone-macro-parentheses): item is a name to declare.
#define FIELDS_EACH(item, message)                                             \
	for (struct fields item##_rest = fields_in(message); item##_rest.next; \
	     item##_rest.next = NULL)                                          \
		for (struct field item; fields_next(&item##_rest, &item);)
// NOLINTEND(bugprone-macro-parentheses)

// Puts the last field of each number below count at that index. Absent ones are all zero. Returns
// false if the message is malformed.
static inline bool fields_collect(const struct field *message, struct field *ret, size_t count)
{
	memset(ret, 0, count * sizeof(*ret));
	struct fields fields = fields_in(message);
	for (struct field field; fields_next(&fields, &field);) {
		if (field.number < count)
			ret[field.number] = field;
	}
	return !fields.malformed;
}

// The first field of this number, or one that is all zero.
static inline struct field fields_find(const struct field *message, uint32_t number)
{
	FIELDS_EACH(field, message) {
		if (field.number == number)
			return field;
	}
	return (struct field){ 0 };
}

// The next item of a packed field, or 0 after the last.
static inline uint64_t fields_next_packed(struct fields *column)
{
	uint64_t value = 0;
	fields_varint(column, &value);
	return value;
}

static inline int64_t zigzag_decode(uint64_t value)
{
	return (int64_t)((value >> 1) ^ -(value & 1));
}
