// Turns the dumps of one heap name, from all processes, into packets on that heap's sequence.
// One thread uses it.
#pragma once

#include "heap/dump.h"

struct dump_encoder;

// With at_max, Perfetto's samples hold what was live at the peak, and not running totals.
struct dump_encoder *dump_encoder_create(struct sink *sink, struct frame_table *frames,
					 bool at_max);
void dump_encoder_destroy(struct dump_encoder *encoder);

void dump_encoder_write(struct dump_encoder *encoder, const struct dump *dump);
void dump_encoder_flush(struct dump_encoder *encoder);
