// Appends protobuf fields to a buffer. Encoded fields simply concatenate, so a message with many
// repeated parts can be built a part at a time instead of as one tree of structs.
#pragma once

#include "base/buf.h"

#include <protobuf-c/protobuf-c.h>

enum {
	WIRE_VARINT_MAX_BYTES = 10
};

static inline size_t wire_varint_size(uint64_t value)
{
	return (size_t)(63 - __builtin_clzll(value | 1)) / 7 + 1;
}

static inline void wire_varint(struct buf *out, uint64_t value)
{
	char *at = buf_room(out, WIRE_VARINT_MAX_BYTES);
	for (; value >= 0x80; value >>= 7)
		*at++ = (char)(value | 0x80);
	*at++ = (char)value;
	out->size = (size_t)(at - out->data);
}

static inline void wire_number(struct buf *out, uint32_t field, uint64_t value)
{
	wire_varint(out, (uint64_t)field << 3 | PROTOBUF_C_WIRE_TYPE_VARINT);
	wire_varint(out, value);
}

// The start of a field whose `size` bytes the caller appends next.
static inline void wire_length(struct buf *out, uint32_t field, size_t size)
{
	wire_varint(out, (uint64_t)field << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
	wire_varint(out, size);
}

static inline void wire_bytes(struct buf *out, uint32_t field, const void *bytes, size_t size)
{
	wire_length(out, field, size);
	buf_append(out, bytes, size);
}

// The fields of a message, which merge with those before them.
static inline void wire_fields(struct buf *out, const ProtobufCMessage *message)
{
	char *room = buf_room(out, protobuf_c_message_get_packed_size(message));
	out->size += protobuf_c_message_pack(message, (uint8_t *)room);
}

static inline void wire_message(struct buf *out, uint32_t field, const ProtobufCMessage *message)
{
	size_t size = protobuf_c_message_get_packed_size(message);
	wire_length(out, field, size);
	protobuf_c_message_pack(message, (uint8_t *)buf_room(out, size));
	out->size += size;
}
