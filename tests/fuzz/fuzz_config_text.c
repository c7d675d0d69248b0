// A config file, which is taken as text, UTF-16 or binary by its content.
#include "recording/config.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct config_trace trace;
	struct error *err = config_trace_parse("input", data, size, error_destroy, &trace);
	if (!err)
		config_trace_deinit(&trace);
	error_destroy(err);
	return 0;
}
