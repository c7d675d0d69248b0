// A growing run of bytes or text. A zeroed one is empty.
#pragma once

#include "base/macros.h"

#include <stdarg.h>
#include <string.h>

struct buf {
	char *data;
	size_t size;
	size_t capacity;
};

void buf_deinit(struct buf *buf); // Also for CLEANUP().
void buf_grow(struct buf *buf, size_t more);

// Returns room for `more` bytes and a NUL at the end. The caller adds what it used to size.
static inline char *buf_room(struct buf *buf, size_t more)
{
	if (UNLIKELY(!buf->data || buf->capacity - buf->size <= more))
		buf_grow(buf, more);
	return buf->data + buf->size;
}

static inline void buf_append(struct buf *buf, const void *bytes, size_t size)
{
	if (size)
		memcpy(buf_room(buf, size), bytes, size);
	buf->size += size;
}

static inline void buf_putc(struct buf *buf, char byte)
{
	*buf_room(buf, 1) = byte;
	buf->size++;
}

static inline void buf_puts(struct buf *buf, const char *text)
{
	buf_append(buf, text, strlen(text));
}

void buf_printf(struct buf *buf, const char *format, ...) PRINTF_LIKE(2);
void buf_vprintf(struct buf *buf, const char *format, va_list arguments)
	__attribute__((format(printf, 2, 0)));

// The content with a NUL after it, valid until the next change.
char *buf_text(struct buf *buf);

// The same, but the caller frees it and the buffer is empty again.
char *buf_take(struct buf *buf);
