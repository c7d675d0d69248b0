// See also session_send_alloc() and session_send_cpu_sample().
#pragma once

#include "client/client.h"

// Serves WIRE_REQUEST_FORGET_STACKS.
void samples_forget_stacks(struct session *session);
