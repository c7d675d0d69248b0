// The DataSourceConfig that traced sends.
#include "recording/config.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct config_source source;
	error_destroy(config_source_decode(data, size, error_destroy, &source));
	config_source_deinit(&source);
	return 0;
}
