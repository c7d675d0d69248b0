#include "base/log.h"

#include "base/file.h"
#include "base/text.h"

#include <unistd.h>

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
	// In one write, so that lines from several threads do not mix.
	fd_write_all(STDERR_FILENO, text.data, text.size);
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
