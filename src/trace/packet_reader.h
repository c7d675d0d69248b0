// Walks the packets of a Perfetto trace in file order, through gzip around the whole file and zlib
// or zstd around groups of packets. Memory use does not depend on the size of the file.
//
// Damage is not an error: the walk ends there and packet_reader_end() says why.
#pragma once

#include "base/error.h"

// One packet, and what one compressed packet may expand to.
#define PACKET_MAX_BYTES (64 * MIB)
// All packets together may expand to this many times the bytes read, plus 256 MiB.
#define PACKET_MAX_EXPANSION 400

struct packet_reader;

// The encoded fields of one TracePacket, never a compressed one. Valid until the next call.
struct packet {
	const uint8_t *bytes;
	size_t size;
};

enum packet_end {
	PACKET_END_CLEAN,
	PACKET_END_CUT,	       // The file stops inside a packet.
	PACKET_END_DAMAGED,    // What follows is not a packet, or does not decompress.
	PACKET_END_LIMIT,      // One of the limits above was passed.
	PACKET_END_UNREADABLE, // A read failed.
};

// The path may be a pipe, or "-" for standard input.
struct error *packet_reader_open(const char *path, struct packet_reader **ret);

// The bytes must outlive the reader.
struct packet_reader *packet_reader_from_memory(const void *bytes, size_t size);

void packet_reader_destroy(struct packet_reader *reader);

// Returns false after the last packet.
bool packet_reader_next(struct packet_reader *reader, struct packet *ret);

// Why packet_reader_next() returned false.
enum packet_end packet_reader_end(const struct packet_reader *reader);

// The same as a phrase, such as "it stops inside a packet at byte 4096"; NULL for a clean end.
const char *packet_reader_problem(const struct packet_reader *reader);

// Names what a file that gave no packet seems to be, such as "an ELF program"; NULL if unknown.
const char *packet_reader_guess_kind(const struct packet_reader *reader);

// How many bytes of the file have been read.
uint64_t packet_reader_file_bytes(const struct packet_reader *reader);
