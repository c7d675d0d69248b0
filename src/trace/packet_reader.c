#include "trace/packet_reader.h"

#include "base/alloc.h"
#include "trace/fields.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#define PACKET_TAG 0x0a
#define MAX_HEADER_BYTES 11
#define PACKET_COST_BYTES 32 // So that a flood of empty packets meets the limit soon.
#define READ_BYTES (128 * KIB)
#define ZLIB_OR_GZIP (MAX_WBITS + 32)

enum {
	FIELD_ZLIB_PACKETS = 50,
	FIELD_ZSTD_PACKETS = 133
};

// Bytes [start, end) are yet to be consumed.
struct window {
	uint8_t *bytes;
	size_t start, end, capacity;
};

struct packet_reader {
	int fd; // -1 when reading from memory.
	const uint8_t *memory;
	size_t memory_size;
	uint64_t file_bytes, expanded_bytes;
	uint64_t offset; // Of the next outer packet, after gunzipping.

	struct window gzipped; // Used only if the whole file is.
	struct window outer;   // The file's own packets.
	struct window inner;   // Those of the current compressed packet.
	z_stream file_stream, packet_stream;
	bool is_gzipped, inside_gzip_member;
	ZSTD_DCtx *zstd;

	uint8_t magic[16];
	size_t magic_size;
	enum packet_end end;
	char *problem;
};

static size_t window_size(const struct window *window)
{
	return window->end - window->start;
}

// Makes room for at least READ_BYTES more and returns how much there is.
static size_t window_make_room(struct window *window)
{
	if (window->start && window->capacity - window->end < READ_BYTES) {
		memmove(window->bytes, window->bytes + window->start, window_size(window));
		window->end -= window->start;
		window->start = 0;
	}
	if (window->capacity - window->end < READ_BYTES) {
		window->capacity = MAX(window->capacity * 3 / 2, window->end + 2 * READ_BYTES);
		window->bytes = xreallocarray(window->bytes, window->capacity, 1);
	}
	return window->capacity - window->end;
}

// Keeps the first reason. Returns false, for the caller to pass on.
static bool stop(struct packet_reader *reader, enum packet_end end, const char *what)
{
	if (!reader->problem) {
		reader->end = end;
		reader->problem = xasprintf("%s at byte %" PRIu64, what, reader->offset);
	}
	return false;
}

static bool count_expansion(struct packet_reader *reader, size_t bytes)
{
	reader->expanded_bytes += bytes;
	if (reader->expanded_bytes > 256 * MIB + PACKET_MAX_EXPANSION * reader->file_bytes)
		return stop(reader, PACKET_END_LIMIT,
			    "it passes the limit on decompressed size (400 times the file's)");
	return true;
}

// Returns false if there is no more.
static bool read_file(struct packet_reader *reader, struct window *into)
{
	size_t room = window_make_room(into);
	ssize_t got;
	if (reader->fd < 0) {
		got = (ssize_t)MIN(room, reader->memory_size - reader->file_bytes);
		if (got)
			memcpy(into->bytes + into->end, reader->memory + reader->file_bytes, got);
	} else {
		got = TEMP_FAILURE_RETRY(read(reader->fd, into->bytes + into->end, room));
	}
	if (got < 0)
		return stop(reader, PACKET_END_UNREADABLE, strerror(errno));
	into->end += got;
	reader->file_bytes += got;
	return got > 0;
}

static int inflate_into(z_stream *stream, struct window *into, size_t *ret_added)
{
	size_t room = window_make_room(into);
	stream->next_out = into->bytes + into->end;
	stream->avail_out = room;
	int status = inflate(stream, Z_NO_FLUSH);
	*ret_added = room - stream->avail_out;
	into->end += *ret_added;
	return status;
}

static bool read_gzipped_file(struct packet_reader *reader)
{
	z_stream *stream = &reader->file_stream;
	struct window *input = &reader->gzipped;
	size_t added = 0;
	while (!added && !reader->problem) {
		if (!window_size(input) && !read_file(reader, input))
			return reader->inside_gzip_member &&
			       stop(reader, PACKET_END_CUT, "its gzip stream stops short");
		stream->next_in = input->bytes + input->start;
		stream->avail_in = window_size(input);
		int status = inflate_into(stream, &reader->outer, &added);
		input->start = input->end - stream->avail_in;
		reader->inside_gzip_member = status != Z_STREAM_END;
		if (status == Z_STREAM_END)
			inflateReset(stream);
		else if (status != Z_OK)
			stop(reader, PACKET_END_DAMAGED, "its gzip stream is damaged");
	}
	return added && count_expansion(reader, added);
}

// Returns false if the file ends first.
static bool want_bytes(struct packet_reader *reader, size_t count)
{
	while (window_size(&reader->outer) < count) {
		if (!(reader->is_gzipped ? read_gzipped_file(reader)
					 : read_file(reader, &reader->outer)))
			return false;
	}
	return true;
}

static struct packet_reader *reader_start(struct packet_reader *reader)
{
	if (inflateInit2(&reader->file_stream, ZLIB_OR_GZIP) != Z_OK ||
	    inflateInit2(&reader->packet_stream, ZLIB_OR_GZIP) != Z_OK)
		alloc_fail();
	if (want_bytes(reader, 2) && !memcmp(reader->outer.bytes, "\x1f\x8b", 2)) {
		reader->is_gzipped = true;
		reader->gzipped = reader->outer;
		reader->outer = (struct window){ 0 };
	}
	want_bytes(reader, sizeof(reader->magic));
	reader->magic_size = MIN(window_size(&reader->outer), sizeof(reader->magic));
	if (reader->magic_size)
		memcpy(reader->magic, reader->outer.bytes, reader->magic_size);
	return reader;
}

struct error *packet_reader_open(const char *path, struct packet_reader **ret)
{
	int fd = strcmp(path, "-") ? open(path, O_RDONLY | O_CLOEXEC)
				   : fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
	if (fd < 0)
		return error_from_errno(errno, "cannot open %s", path);
	struct stat status;
	if (!fstat(fd, &status) && S_ISDIR(status.st_mode)) {
		close(fd);
		return error_from_errno(EISDIR, "cannot read %s", path);
	}
	struct packet_reader *reader = NEW(struct packet_reader);
	reader->fd = fd;
	*ret = reader_start(reader);
	return NULL;
}

struct packet_reader *packet_reader_from_memory(const void *bytes, size_t size)
{
	struct packet_reader *reader = NEW(struct packet_reader);
	reader->fd = -1;
	reader->memory = bytes;
	reader->memory_size = size;
	return reader_start(reader);
}

void packet_reader_destroy(struct packet_reader *reader)
{
	if (!reader)
		return;
	if (reader->fd >= 0)
		close(reader->fd);
	inflateEnd(&reader->file_stream);
	inflateEnd(&reader->packet_stream);
	ZSTD_freeDCtx(reader->zstd);
	free(reader->gzipped.bytes);
	free(reader->outer.bytes);
	free(reader->inner.bytes);
	free(reader->problem);
	free(reader);
}

static bool inner_fits(struct packet_reader *reader, size_t added)
{
	if (reader->inner.end > PACKET_MAX_BYTES)
		return stop(reader, PACKET_END_LIMIT, "a packet expands past the limit of 64 MiB");
	return count_expansion(reader, added);
}

static bool expand_zlib(struct packet_reader *reader, const struct field *field)
{
	z_stream *stream = &reader->packet_stream;
	inflateReset(stream);
	stream->next_in = field->bytes;
	stream->avail_in = field->size;
	int status;
	do {
		size_t added;
		status = inflate_into(stream, &reader->inner, &added);
		if (!inner_fits(reader, added))
			return false;
	} while (status == Z_OK);
	return status == Z_STREAM_END ||
	       stop(reader, PACKET_END_DAMAGED, "a compressed packet is damaged");
}

static bool expand_zstd(struct packet_reader *reader, const struct field *field)
{
	if (!reader->zstd && !(reader->zstd = ZSTD_createDCtx()))
		alloc_fail();
	ZSTD_inBuffer input = { .src = field->bytes, .size = field->size };
	for (;;) {
		ZSTD_outBuffer output = { .size = window_make_room(&reader->inner) };
		output.dst = reader->inner.bytes + reader->inner.end;
		size_t pending = ZSTD_decompressStream(reader->zstd, &output, &input);
		bool starved = input.pos == input.size && output.pos < output.size;
		if (ZSTD_isError(pending) || (pending && starved))
			return stop(reader, PACKET_END_DAMAGED, "a compressed packet is damaged");
		reader->inner.end += output.pos;
		if (!inner_fits(reader, output.pos))
			return false;
		if (!pending && input.pos == input.size)
			return true;
	}
}

static bool next_outer(struct packet_reader *reader, struct packet *ret, size_t *ret_encoded_size)
{
	struct window *outer = &reader->outer;
	want_bytes(reader, MAX_HEADER_BYTES);
	if (!window_size(outer))
		return false;
	const uint8_t *start = outer->bytes + outer->start;
	struct fields header = fields_of(start + 1, window_size(outer) - 1);
	uint64_t size;
	if (*start != PACKET_TAG)
		return stop(reader, PACKET_END_DAMAGED, "it is damaged");
	if (!fields_varint(&header, &size))
		return window_size(outer) < MAX_HEADER_BYTES
			       ? stop(reader, PACKET_END_CUT, "it stops inside a packet")
			       : stop(reader, PACKET_END_DAMAGED, "it is damaged");
	if (size > PACKET_MAX_BYTES)
		return stop(reader, PACKET_END_LIMIT,
			    "a packet is larger than the limit of 64 MiB");
	size_t header_size = header.next - start;
	if (!want_bytes(reader, header_size + size))
		return stop(reader, PACKET_END_CUT, "it stops inside a packet");
	*ret = (struct packet){ outer->bytes + outer->start + header_size, size };
	*ret_encoded_size = header_size + size;
	return true;
}

// Checks the packet's framing. The field's number is 0 if it holds no compressed packets.
static bool find_compressed(const struct packet *packet, struct field *ret)
{
	struct fields fields = fields_of(packet->bytes, packet->size);
	*ret = (struct field){ 0 };
	for (struct field field; fields_next(&fields, &field);) {
		if (field.number == FIELD_ZLIB_PACKETS || field.number == FIELD_ZSTD_PACKETS)
			*ret = field;
	}
	return !fields.malformed;
}

static bool next_inner(struct packet_reader *reader, struct packet *ret)
{
	struct window *inner = &reader->inner;
	struct fields fields = fields_of(inner->bytes + inner->start, window_size(inner));
	struct field field, nested;
	if (!fields_next(&fields, &field) || inner->bytes[inner->start] != PACKET_TAG)
		return stop(reader, PACKET_END_DAMAGED, "a compressed packet holds no packets");
	inner->start = fields.next - inner->bytes;
	*ret = (struct packet){ field.bytes, field.size };
	if (!find_compressed(ret, &nested))
		return stop(reader, PACKET_END_DAMAGED, "a compressed packet holds a damaged one");
	return !nested.number ||
	       stop(reader, PACKET_END_LIMIT, "a compressed packet is nested inside another");
}

bool packet_reader_next(struct packet_reader *reader, struct packet *ret)
{
	while (!window_size(&reader->inner)) {
		size_t encoded_size = 0;
		struct field compressed;
		if (!next_outer(reader, ret, &encoded_size))
			return false;
		if (!find_compressed(ret, &compressed))
			return stop(reader, PACKET_END_DAMAGED, "it is damaged");
		reader->inner.start = reader->inner.end = 0;
		if ((compressed.number == FIELD_ZLIB_PACKETS &&
		     !expand_zlib(reader, &compressed)) ||
		    (compressed.number == FIELD_ZSTD_PACKETS && !expand_zstd(reader, &compressed)))
			return false;
		reader->outer.start += encoded_size;
		reader->offset += encoded_size;
		if (!compressed.number)
			return count_expansion(reader, PACKET_COST_BYTES);
	}
	return next_inner(reader, ret) && count_expansion(reader, PACKET_COST_BYTES);
}

enum packet_end packet_reader_end(const struct packet_reader *reader)
{
	return reader->end;
}

const char *packet_reader_problem(const struct packet_reader *reader)
{
	return reader->problem;
}

const char *packet_reader_guess_kind(const struct packet_reader *reader)
{
	static const struct {
		const char *magic, *kind;
	} kinds[] = {
		{ "\177ELF", "an ELF file" },
		{ "PERFILE", "a recording made by perf" },
		{ "\x28\xb5\x2f\xfd", "a zstd archive" },
		{ "\3757zXZ", "an xz archive" },
		{ "PK\3\4", "a zip archive" },
		{ "v 1", "a recording made by heaptrack" },
		{ "<!", "a web page" },
		{ "{", "JSON text" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		size_t length = strlen(kinds[i].magic);
		if (reader->magic_size >= length && !memcmp(reader->magic, kinds[i].magic, length))
			return kinds[i].kind;
	}
	for (size_t i = 0; i < reader->magic_size; i++) {
		uint8_t byte = reader->magic[i];
		if ((byte < ' ' || byte > '~') && byte != '\t' && byte != '\r' && byte != '\n')
			return NULL;
	}
	return reader->magic_size > 1 ? "text" : NULL;
}

uint64_t packet_reader_file_bytes(const struct packet_reader *reader)
{
	return reader->file_bytes;
}
