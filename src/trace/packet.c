#include "trace/packet.h"

#include "base/alloc.h"
#include "base/clock.h"

Trace__Packet packet_now(void)
{
	Trace__Packet packet = TRACE__PACKET__INIT;
	PB_SET(&packet, timestamp, boottime_ns());
	PB_SET(&packet, timestamp_clock_id, TRACE__CLOCK_ID__BOOTTIME);
	return packet;
}

void packet_write(struct sequence *sequence, const Trace__Packet *packet)
{
	uint8_t small[512];
	size_t size = trace__packet__get_packed_size(packet);
	CLEANUP(drop_free) uint8_t *large = size > sizeof(small) ? xmalloc(size) : NULL;
	uint8_t *bytes = large ? large : small;
	sequence_write(sequence, bytes, trace__packet__pack(packet, bytes));
}

ProtobufCBinaryData packet_encode(const ProtobufCMessage *message)
{
	uint8_t *bytes = xmalloc(protobuf_c_message_get_packed_size(message) + 1);
	size_t size = protobuf_c_message_pack(message, bytes);
	return (ProtobufCBinaryData){ .len = size, .data = bytes };
}

void packet_write_clocks(struct sequence *sequence)
{
	static const struct {
		Trace__ClockId id;
		clockid_t linux_id;
	} known[] = {
		{ TRACE__CLOCK_ID__BOOTTIME, CLOCK_BOOTTIME },
		{ TRACE__CLOCK_ID__MONOTONIC_RAW, CLOCK_MONOTONIC_RAW },
		{ TRACE__CLOCK_ID__MONOTONIC, CLOCK_MONOTONIC },
		{ TRACE__CLOCK_ID__MONOTONIC_COARSE, CLOCK_MONOTONIC_COARSE },
		{ TRACE__CLOCK_ID__REALTIME, CLOCK_REALTIME },
		{ TRACE__CLOCK_ID__REALTIME_COARSE, CLOCK_REALTIME_COARSE },
	};
	Trace__Clock clocks[ARRAY_SIZE(known)];
	Trace__Clock *list[ARRAY_SIZE(known)];
	for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
		list[i] = &clocks[i];
		trace__clock__init(list[i]);
		PB_SET(list[i], clock_id, known[i].id);
		PB_SET(list[i], timestamp, clock_ns(known[i].linux_id));
	}
	Trace__ClockSnapshot snapshot = TRACE__CLOCK_SNAPSHOT__INIT;
	snapshot.n_clocks = ARRAY_SIZE(list);
	snapshot.clocks = list;
	PB_SET(&snapshot, primary_trace_clock, TRACE__CLOCK_ID__BOOTTIME);

	Trace__Packet packet = TRACE__PACKET__INIT;
	PB_SET(&packet, timestamp, clocks[0].timestamp);
	packet.clock_snapshot = &snapshot;
	packet_write(sequence, &packet);
}
