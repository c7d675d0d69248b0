// Turns a run of packets into what a file holds: compressed groups where that saves room.
#pragma once

#include "base/buf.h"

#include <zlib.h>

enum {
	TRACE_FIELD_PACKET = 1
};

// A zeroed one is ready. Not synchronised.
struct batch_encoder {
	z_stream deflater;
	bool has_deflater;
	struct buf deflated;
};

void batch_encoder_deinit(struct batch_encoder *encoder);

// `packets` is a whole number of packets, each with its tag and length. Appends the first group of
// them to `out` and returns how many bytes that took from `packets`.
size_t batch_encode(struct batch_encoder *encoder, const char *packets, size_t size,
		    struct buf *out);
