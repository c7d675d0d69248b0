// Helpers for building and writing the messages of proto/trace.proto.
#pragma once

#include "trace.pb-c.h"
#include "trace/sink.h"

enum {
	TRACE_FORMAT_VERSION = 1,
	// Writers start a new packet past this size, since Perfetto expects less than 512 KB.
	PACKET_SPLIT_BYTES = 400000,
};

// Sets an optional scalar or bytes field: PB_SET(&packet, timestamp, now).
#define PB_SET(message, field, value) ((message)->has_##field = true, (message)->field = (value))

// Sets an optional scalar unless the value is 0.
#define PB_SET_NONZERO(message, field, value) \
	((message)->field = (value), (message)->has_##field = (message)->field != 0)

// A packet stamped with the present BOOTTIME, whatever its sequence's default clock.
Trace__Packet packet_now(void);

void packet_write(struct sequence *sequence, const Trace__Packet *packet);

// Encodes a message for one of the cairn_* bytes fields. The caller frees .data.
ProtobufCBinaryData packet_encode(const ProtobufCMessage *message);

// Writes the readings of all six clocks, taken together.
void packet_write_clocks(struct sequence *sequence);
