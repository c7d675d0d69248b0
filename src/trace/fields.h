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
	return (struct fields){ .next = bytes, .end = bytes + size };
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

// A float or a double; for a varint, its value.
static inline double field_real(const struct field *field)
{
	if (field->type == FIELD_FIXED64) {
		double value;
		memcpy(&value, &field->value, sizeof(value));
		return value;
	}
	if (field->type == FIELD_FIXED32) {
		float value;
		memcpy(&value, &field->value, sizeof(value));
		return value;
	}
	return (double)field->value;
}
