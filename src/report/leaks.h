// Leak suspects: call sites whose live memory was still rising at the end, after rising for long.
#pragma once

#include "report/query.h"

struct leak_suspect {
	uint32_t heap;
	uint32_t stack; // The one that rose most, up to its blamed frame.
	int64_t live_bytes;
	double bytes_per_second;
	bool freed_at_exit; // Its process cleaned up, and live_bytes is from before that.
};

// Fastest first.
struct leak_suspects {
	struct leak_suspect *items;
	size_t count, capacity;
};

// Takes a selection of METRIC_LIVE and looks at its span.
struct leak_suspects leaks_find(const struct selection *live);

void leaks_deinit(struct leak_suspects *suspects);
