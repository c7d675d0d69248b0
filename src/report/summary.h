// The few lines with which `cairn record` closes.
#pragma once

#include "base/error.h"

#include <stdio.h>

// Reads the finished recording and writes its totals, its warnings, what held the memory of a
// process that was killed, and the command to run next.
struct error *summary_write(const char *path, FILE *out);
