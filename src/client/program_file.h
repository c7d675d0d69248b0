// Looks at a program that is about to be run. Safe in a vfork child.
#pragma once

#include "client/client.h"

enum program_kind {
	PROGRAM_MISSING,
	PROGRAM_ORDINARY, // Or static, or unreadable: preloading does it no harm.
	PROGRAM_FOREIGN,  // Its loader or sanitizer would complain of libcairn.so, or give up.
};

// Follows "#!" lines. `folder` is as for openat().
enum program_kind program_file_examine(int folder, const char *path);

// Finds `name` as execvp() would. Returns `name` itself if that has a slash or is not found.
const char *program_file_search(const char *name, char path[WIRE_PATH_BYTES]);

// Whether a library name, or a list of them, has a sanitizer that insists on being loaded first.
bool program_file_names_sanitizer(const char *names);
