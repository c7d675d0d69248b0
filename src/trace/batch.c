#include "trace/batch.h"

#include "trace/packet.h"
#include "trace/wire.h"

enum {
	FIELD_COMPRESSED_PACKETS = 50,
	MIN_BYTES_TO_COMPRESS = 1024,
	MAX_DEFLATED_BYTES = 500000, // Perfetto wants the outer packet below 512 KB.
	// Higher levels take several times as long, on a processor that the program may want.
	DEFLATE_LEVEL = 2,
};

void batch_encoder_deinit(struct batch_encoder *encoder)
{
	if (encoder->has_deflater)
		deflateEnd(&encoder->deflater);
	buf_deinit(&encoder->deflated);
}

static size_t framed_size(const char *packet)
{
	const uint8_t *length = (const uint8_t *)packet + 1;
	size_t size = 0;
	size_t used = 0;
	do
		size |= (size_t)(length[used] & 0x7f) << (7 * used);
	while (length[used++] & 0x80);
	return 1 + used + size;
}

static size_t group_size(const char *packets, size_t size)
{
	if (size <= PACKET_SPLIT_BYTES)
		return size;
	size_t taken = framed_size(packets);
	while (taken < size && taken + framed_size(packets + taken) <= PACKET_SPLIT_BYTES)
		taken += framed_size(packets + taken);
	return taken;
}

// Fails unless the result is smaller by a tenth.
static bool deflate_group(struct batch_encoder *encoder, const char *packets, size_t size)
{
	z_stream *stream = &encoder->deflater;
	int status =
		encoder->has_deflater ? deflateReset(stream) : deflateInit(stream, DEFLATE_LEVEL);
	if (status != Z_OK)
		return false;
	encoder->has_deflater = true;

	size_t room = MIN(size - size / 10, (size_t)MAX_DEFLATED_BYTES);
	encoder->deflated.size = 0;
	stream->next_in = (Bytef *)packets;
	stream->avail_in = (uInt)size;
	stream->next_out = (Bytef *)buf_room(&encoder->deflated, room);
	stream->avail_out = (uInt)room;
	status = deflate(stream, Z_FINISH);
	encoder->deflated.size = room - stream->avail_out;
	return status == Z_STREAM_END;
}

size_t batch_encode(struct batch_encoder *encoder, const char *packets, size_t size,
		    struct buf *out)
{
	size = group_size(packets, size);
	if (size < MIN_BYTES_TO_COMPRESS || !deflate_group(encoder, packets, size)) {
		buf_append(out, packets, size);
		return size;
	}
	size_t deflated = encoder->deflated.size;
	wire_length(out, TRACE_FIELD_PACKET,
		    wire_varint_size(FIELD_COMPRESSED_PACKETS << 3) + wire_varint_size(deflated) +
			    deflated);
	wire_bytes(out, FIELD_COMPRESSED_PACKETS, encoder->deflated.data, deflated);
	return size;
}
