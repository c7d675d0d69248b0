// The text of /proc/PID/maps.
#pragma once

#include "unwind/space.h"

// Reads the next executable range from NUL-terminated text, which it changes, and moves *text on.
// Malformed lines are skipped. The path points into the text. Returns false at the end.
bool maps_next_executable(char **text, struct mapped_range *range);
