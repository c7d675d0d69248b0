// Where libcairn.so is. The caller frees the paths.
#pragma once

#include "base/error.h"

// Relative to the running cairn: in the build tree, or as installed.
struct error *client_library_find(char **path);

// A path that works in LD_PRELOAD, which has no way to write a space or a colon, and that a program
// started by root can still read once it is another user. Where the library's own path is not one,
// this is a copy in a temporary folder. It is left there for programs that outlive the recording.
struct error *client_library_for_preload(char **path);
