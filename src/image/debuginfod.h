// Downloads debug files through elfutils' client library, once image_use_debuginfod() allows it.
#pragma once

#include "image/image.h"

// Returns a descriptor for the debug file with this build id, or -1. The server is not trusted to
// have sent the right one.
int debuginfod_fetch(const struct build_id *id);
