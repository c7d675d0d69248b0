// The layout of the heap source's packets: ProfilePackets with their HeapDetail, and the streaming
// packets of stream_allocations.
#pragma once

#include "heap/dump.h"
#include "trace/packet.h"

enum {
	DUMP_COLUMNS = 13 // The 64-bit columns of HeapRows.
};

// One packet's share of a dump, being filled. Start with only `dump` and `first` set.
struct dump_packet {
	const struct dump *dump;
	bool first;
	size_t encoded_bytes; // Roughly.
	VEC(Trace__HeapSample) samples;
	VEC(int32_t) tids;
	VEC(uint64_t) columns[DUMP_COLUMNS];
};

void dump_packet_deinit(struct dump_packet *packet);

void dump_packet_add_row(struct dump_packet *packet, uint64_t callstack_id,
			 const struct ledger_row *row);
void dump_packet_add_sample(struct dump_packet *packet, Trace__HeapSample sample);

static inline bool dump_packet_is_full(const struct dump_packet *packet)
{
	return packet->encoded_bytes > PACKET_SPLIT_BYTES;
}

// Leaves the packet empty, for the dump's next share.
void dump_packet_write(struct dump_packet *packet, struct sequence *sequence, uint64_t index,
		       bool continued);

void streamed_events_write(struct sequence *sequence, const streamed_event_list *events);
