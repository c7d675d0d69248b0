// Start-up, forks, and the beginning and end of sessions.
#pragma once

#include "client/client.h"

// The engine that programs run from this process are to contact, or NULL.
const struct wire_contact *lifecycle_contact(void);

// The path that libcairn.so was loaded by.
const char *lifecycle_library_path(void);

// For a client that was loaded from no file. The text must last.
void lifecycle_set_library_path(const char *path);

void lifecycle_before_exec(void);
void lifecycle_after_failed_exec(void);
