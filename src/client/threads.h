// Thread ids and names.
#pragma once

#include "client/client.h"

uint32_t thread_own_id(void);

// Empty if it may not be asked for.
void thread_own_name(char name[16]);

// Sends this thread's RECORD_THREAD.
void thread_announce_self(struct session *session);
