// Finds traced's producer socket, as Perfetto's own producers do.
#pragma once

#include "base/error.h"

// $PERFETTO_PRODUCER_SOCK_NAME, else the socket in /run/perfetto if that exists, else the one in
// /tmp. The answer can change when traced starts.
const char *traced_address(void);

// Gives a socket that does not block. An error without an errnum will not go away by waiting.
struct error *traced_connect(int *ret);
