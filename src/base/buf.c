#include "base/buf.h"

#include "base/vec.h"

#include <stdio.h>

void buf_deinit(struct buf *buf)
{
	free(buf->data);
	*buf = (struct buf){ 0 };
}

void buf_grow(struct buf *buf, size_t more)
{
	if (more >= SIZE_MAX / 2)
		alloc_fail();
	buf->data = vec_grow(buf->data, &buf->capacity, MAX(buf->size + more + 1, 64), 1);
}

void buf_vprintf(struct buf *buf, const char *format, va_list arguments)
{
	va_list again;
	va_copy(again, arguments);
	char *end = buf_room(buf, 0);
	size_t room = buf->capacity - buf->size;
	int length = vsnprintf(end, room, format, arguments);
	if (length > 0 && (size_t)length >= room)
		vsnprintf(buf_room(buf, length), (size_t)length + 1, format, again);
	va_end(again);
	if (length > 0)
		buf->size += length;
}

void buf_printf(struct buf *buf, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	buf_vprintf(buf, format, arguments);
	va_end(arguments);
}

char *buf_text(struct buf *buf)
{
	*buf_room(buf, 0) = '\0';
	return buf->data;
}

char *buf_take(struct buf *buf)
{
	char *text = buf_text(buf);
	*buf = (struct buf){ 0 };
	return text;
}
