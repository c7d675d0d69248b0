// The checked reader for binary input, little-endian. A read past the end returns zero or NULL,
// empties the reader and sets `failed`, so one check after a run of reads is enough.
#pragma once

#include "base/macros.h"

#include <string.h>

struct reader {
	const uint8_t *at;
	size_t left;
	bool failed;
};

static inline struct reader reader_over(const void *bytes, size_t size)
{
	return (struct reader){ .at = bytes, .left = size };
}

static inline void reader_fail(struct reader *reader)
{
	reader->left = 0;
	reader->failed = true;
}

// Steps over `size` bytes and returns where they are.
static inline const void *reader_take(struct reader *reader, uint64_t size)
{
	if (UNLIKELY(size > reader->left)) {
		reader_fail(reader);
		return NULL;
	}
	const uint8_t *bytes = reader->at;
	if (size) {
		reader->at += size;
		reader->left -= size;
	}
	return bytes;
}

// Steps over `size` bytes and returns a reader for them alone.
static inline struct reader reader_slice(struct reader *reader, uint64_t size)
{
	const void *bytes = reader_take(reader, size);
	return reader->failed ? *reader : reader_over(bytes, size);
}

// An unsigned number of 1 to 8 bytes.
static inline uint64_t reader_uint(struct reader *reader, size_t size)
{
	uint64_t value = 0;
	const void *bytes = reader_take(reader, size);
	if (bytes)
		memcpy(&value, bytes, size);
	return value;
}

#define reader_u8(reader) ((uint8_t)reader_uint(reader, 1))
#define reader_u16(reader) ((uint16_t)reader_uint(reader, 2))
#define reader_u32(reader) ((uint32_t)reader_uint(reader, 4))
#define reader_u64(reader) reader_uint(reader, 8)

static inline uint64_t reader_leb128(struct reader *reader, bool is_signed)
{
	uint64_t value = 0;
	for (unsigned shift = 0; shift < 70 && reader->left; shift += 7) {
		uint8_t byte = *reader->at++;
		reader->left--;
		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte & 0x80)
			continue;
		if (is_signed && (byte & 0x40) && shift < 57)
			value |= UINT64_MAX << (shift + 7);
		return value;
	}
	reader_fail(reader);
	return 0;
}

// A protobuf varint, which is DWARF's unsigned LEB128, of at most 10 bytes.
#define reader_varint(reader) reader_leb128(reader, false)
#define reader_sleb128(reader) ((int64_t)reader_leb128(reader, true))

// Text that ends with a NUL.
static inline const char *reader_text(struct reader *reader)
{
	const uint8_t *end = reader->left ? memchr(reader->at, 0, reader->left) : NULL;
	return reader_take(reader, end ? (uint64_t)(end - reader->at) + 1 : UINT64_MAX);
}
