#define ERROR_IMPLEMENTATION
#include "base/error.h"

#include "base/alloc.h"
#include "base/buf.h"
#include "base/log.h"

#include <stdarg.h>
#include <string.h>

#define FORMAT_INTO(text, format)                     \
	do {                                          \
		va_list arguments;                    \
		va_start(arguments, format);          \
		buf_vprintf(text, format, arguments); \
		va_end(arguments);                    \
	} while (0)

static struct error *from_text(struct buf *text, int errnum)
{
	struct error *err = NEW(struct error);
	err->message = buf_take(text);
	err->errnum = errnum;
	return err;
}

struct error *error_create(const char *format, ...)
{
	struct buf text = { 0 };
	FORMAT_INTO(&text, format);
	return from_text(&text, 0);
}

struct error *error_from_errno(int errnum, const char *format, ...)
{
	struct buf text = { 0 };
	char room[128];
	FORMAT_INTO(&text, format);
	buf_printf(&text, ": %s", strerror_r(errnum, room, sizeof(room)));
	return from_text(&text, errnum);
}

struct error *error_hint(struct error *err, const char *format, ...)
{
	struct buf text = { 0 };
	if (err->hint)
		buf_printf(&text, "%s\n", err->hint);
	FORMAT_INTO(&text, format);
	free(err->hint);
	err->hint = buf_take(&text);
	return err;
}

struct error *error_wrap(struct error *err, const char *format, ...)
{
	if (!err)
		return NULL;
	struct buf text = { 0 };
	FORMAT_INTO(&text, format);
	buf_printf(&text, ": %s", err->message);
	free(err->message);
	err->message = buf_take(&text);
	return err;
}

void error_destroy(struct error *err)
{
	if (!err)
		return;
	free(err->message);
	free(err->hint);
	free(err);
}

void error_report(struct error *err)
{
	if (err)
		log_with_hints("", err->message, err->hint);
	error_destroy(err);
}

void error_warn(struct error *err)
{
	if (err)
		log_with_hints("warning: ", err->message, err->hint);
	error_destroy(err);
}
