#include "base/log.h"

#include "base/file.h"
#include "base/text.h"

#include <pthread.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool status_shown;

static void emit(const struct buf *text, bool is_status)
{
	pthread_mutex_lock(&lock);
	if (status_shown)
		fd_write_all(STDERR_FILENO, ERASE_LINE, strlen(ERASE_LINE));
	fd_write_all(STDERR_FILENO, text->data, text->size);
	status_shown = is_status;
	pthread_mutex_unlock(&lock);
}

void log_with_hints(const char *label, const char *message, const char *hints)
{
	CLEANUP(buf_deinit) struct buf text = { 0 };
	buf_printf(&text, "cairn: %s", label);
	text_append_printable(&text, message, strlen(message));
	while (hints && *hints) {
		size_t length = strcspn(hints, "\n");
		buf_puts(&text, "\n  hint: ");
		text_append_printable(&text, hints, length);
		hints += length + (hints[length] == '\n');
	}
	buf_putc(&text, '\n');
	emit(&text, false);
}

__attribute__((format(printf, 2, 0))) static void log_line(const char *label, const char *format,
							   va_list arguments)
{
	CLEANUP(buf_deinit) struct buf message = { 0 };
	buf_vprintf(&message, format, arguments);
	log_with_hints(label, buf_text(&message), NULL);
}

void log_info(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	log_line("", format, arguments);
	va_end(arguments);
}

void log_warning(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	log_line("warning: ", format, arguments);
	va_end(arguments);
}

void log_status(const char *status)
{
	CLEANUP(buf_deinit) struct buf text = { 0 };
	if (status)
		text_append_printable(&text, status, strlen(status));
	emit(&text, status != NULL);
}
