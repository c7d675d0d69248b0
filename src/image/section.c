#include "image/section.h"

#include "base/alloc.h"
#include "image/section_cache.h"

#include <endian.h>
#include <limits.h>
#include <lzma.h>
#include <string.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#ifndef ELFCOMPRESS_ZSTD
#define ELFCOMPRESS_ZSTD 2
#endif

// Debug sections shrink by a factor of 3 to 15; small, repetitive ones by more.
#define MAX_RATIO 100
#define ANY_RATIO_BYTES (16 * MIB)
#define MAX_SECTION_BYTES (4 * GIB - 1)
#define LOAD_STEP (16 * KIB)
#define MAX_XZ_MEMORY (128 * MIB)

struct decompressor {
	ZSTD_DStream *zstd; // NULL for zlib.
	ZSTD_inBuffer zstd_input;
	z_stream zlib;
	size_t done; // Starts from 0 even if the cache has filled part of the buffer.
};

static uint64_t size_limit(size_t packed_size)
{
	return MIN(ANY_RATIO_BYTES + packed_size * MAX_RATIO, MAX_SECTION_BYTES);
}

static void start_decompressing(struct section *section, uint32_t type, struct image_bytes packed,
				uint64_t size)
{
	if ((type != ELFCOMPRESS_ZLIB && type != ELFCOMPRESS_ZSTD) || !packed.data || !size ||
	    packed.size > UINT_MAX || size > size_limit(packed.size))
		return;
	struct decompressor *state = NEW(struct decompressor);
	if (type == ELFCOMPRESS_ZSTD) {
		state->zstd = ZSTD_createDStream();
		state->zstd_input = (ZSTD_inBuffer){ .src = packed.data, .size = packed.size };
		if (!state->zstd)
			alloc_fail();
	} else {
		state->zlib.next_in = packed.data;
		state->zlib.avail_in = (uInt)packed.size;
		if (inflateInit(&state->zlib) != Z_OK)
			alloc_fail();
		// The checksum stands at the end, long after the first bytes have been used.
		inflateValidate(&state->zlib, 0);
	}
	contents_init_blank(&section->buffer, size);
	section->decompressor = state;
}

static void stop_decompressing(struct section *section)
{
	struct decompressor *state = take_ptr(&section->decompressor);
	if (state && state->zstd)
		ZSTD_freeDStream(state->zstd);
	else if (state)
		inflateEnd(&state->zlib);
	free(state);
}

static struct image_bytes bytes_after(struct image_bytes bytes, size_t header_size)
{
	return bytes_slice(bytes, header_size, bytes.size - header_size);
}

void section_init(struct section *section, const struct elf_file *file, const char *name)
{
	*section = (struct section){ 0 };
	const Elf64_Shdr *header = elf_section_named(file, name);
	if (!header)
		return;
	struct image_bytes stored = elf_section_bytes(file, header);
	if (header->sh_flags & SHF_COMPRESSED) {
		Elf64_Chdr packing;
		if (bytes_record(stored, 0, &packing, sizeof(packing)))
			start_decompressing(section, packing.ch_type,
					    bytes_after(stored, sizeof(packing)), packing.ch_size);
	} else if (strncmp(elf_section_name(file, header), ".zdebug_", 8) == 0) {
		struct __attribute__((packed)) {
			char magic[4];
			uint64_t size;
		} packing;
		if (bytes_record(stored, 0, &packing, sizeof(packing)) &&
		    memcmp(packing.magic, "ZLIB", 4) == 0)
			start_decompressing(section, ELFCOMPRESS_ZLIB,
					    bytes_after(stored, sizeof(packing)),
					    be64toh(packing.size));
	} else {
		section->bytes = stored;
	}
	if (!section->decompressor)
		return;
	section->cache = section_cache_open(file, name, &section->buffer, &section->ready);
	section->bytes =
		(struct image_bytes){ .data = section->buffer.data, .size = section->buffer.size };
}

void section_deinit(struct section *section)
{
	stop_decompressing(section);
	section_cache_close(take_ptr(&section->cache), &section->buffer, section->ready);
	contents_deinit(&section->buffer);
}

static bool run_zstd(struct decompressor *state, uint8_t *buffer, size_t goal)
{
	ZSTD_outBuffer output = { .dst = buffer, .size = goal, .pos = state->done };
	while (output.pos < goal) {
		size_t progress = output.pos + state->zstd_input.pos;
		if (ZSTD_isError(ZSTD_decompressStream(state->zstd, &output, &state->zstd_input)) ||
		    output.pos + state->zstd_input.pos == progress)
			return false;
	}
	return true;
}

static bool run_zlib(struct decompressor *state, uint8_t *buffer, size_t goal)
{
	state->zlib.next_out = buffer + state->done;
	state->zlib.avail_out = (uInt)(goal - state->done);
	return inflate(&state->zlib, Z_NO_FLUSH) == Z_OK && state->zlib.avail_out == 0;
}

void section_load(struct section *section, uint64_t size)
{
	struct decompressor *state = section->decompressor;
	size = MIN(size, section->bytes.size);
	if (!state || size <= section->ready)
		return;
	size_t goal = MIN(align_up(size, LOAD_STEP), section->bytes.size);
	bool more = (state->zstd ? run_zstd : run_zlib)(state, section->buffer.data, goal);
	section->ready = state->done = goal;
	if (!more || goal == section->bytes.size)
		stop_decompressing(section);
}

void section_init_loaded(struct section *section, const struct elf_file *file, const char *name)
{
	section_init(section, file, name);
	section_load(section, UINT64_MAX);
}

struct elf_file *section_open_mini_debug_info(const struct elf_file *file)
{
	struct image_bytes packed =
		elf_section_bytes(file, elf_section_named(file, ".gnu_debugdata"));
	if (!packed.data)
		return NULL;
	struct contents buffer;
	contents_init_blank(&buffer, MIN(size_limit(packed.size), 256 * MIB));
	uint64_t memory_limit = MAX_XZ_MEMORY;
	size_t read = 0;
	size_t written = 0;
	struct elf_file *inner = NULL;
	if (lzma_stream_buffer_decode(&memory_limit, 0, NULL, packed.data, &read, packed.size,
				      buffer.data, &written, buffer.size) == LZMA_OK)
		error_destroy(elf_file_adopt(&buffer, &inner));
	contents_deinit(&buffer);
	return inner;
}
