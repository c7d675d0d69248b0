// Watches the pages in the run directories for a recording that wants this process.
#pragma once

#include "client/client.h"

enum {
	DORMANT_MAX_POLL_BYTES = 48 << 10
};

// Once, at start-up.
void dormant_init(void);

// Whether any page has changed since dormant_each_wanting() last began. Cheap.
bool dormant_has_news(void);

// Makes the pages news again, for a forked child or when a recording has let go.
void dormant_look_again(void);

// Offers each engine that may want this process to `try_engine`, until that returns true.
bool dormant_each_wanting(bool (*try_engine)(const struct wire_contact *, enum hello_reason),
			  enum hello_reason reason);

// Where a page shows an engine's token, or NULL.
const uint64_t *dormant_find_token(uint64_t token);

// How many bytes this thread may allocate before it looks again.
int64_t dormant_poll_bytes(void);
