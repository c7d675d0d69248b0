// Text from /proc, and what users type for sizes and times.
#include "base/proc.h"
#include "base/text.h"
#include "base/units.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(drop_free) char *text = xstrndup((const char *)data, size);
	struct proc_stat stat;
	if (proc_parse_stat(text, &stat) && !memchr(stat.comm, 0, sizeof(stat.comm)))
		abort();
	proc_field_number(text, "VmSwap", 0);
	uint64_t value;
	error_destroy(parse_size(text, &value));
	error_destroy(parse_duration(text, &value));
	error_destroy(parse_number(text, 1, 1000, &value));
	CLEANUP(buf_deinit) struct buf printable = { 0 };
	text_append_printable(&printable, (const char *)data, size);
	if (strpbrk(buf_text(&printable), "\033\r\n"))
		abort();
	return 0;
}
