// Names for addresses: functions, files, lines and inlined frames, from an image's symbol tables,
// its DWARF and its separate debug files.
//
// These may be called from any thread, but they read and decompress debug files and may ask a
// debuginfod server, so keep them off threads that a program waits for. They hold no lock that
// image.h's functions need.
#pragma once

#include "image/image.h"

// Inlining deeper than this loses its innermost frames.
#define IMAGE_MAX_INLINED 64

struct image_frame {
	const char *function; // Demangled, without clone suffix or Rust hash. NULL if unknown.
	const char *file;     // NULL if unknown.
	uint32_t line;	      // 0 if unknown.
};

// Describes the instruction at address; for a return address, pass address - 1. Frames come
// innermost inlined function first and physical function last. Returns their number, or 0 if
// nothing is known. Strings live as long as the image. Answers are not cached: ask once.
size_t image_describe(struct image *image, uint64_t address,
		      struct image_frame frames[static IMAGE_MAX_INLINED]);

// Adds a folder, of any layout, or a single file to the places where debug files are looked for by
// build id. It applies to images that have not been described yet.
struct error *image_add_debug_dir(const char *path);

// Lets the C library's decompressed debug sections be kept in this folder. The first call counts.
void image_use_cache_folder(const char *path);

// Whether to ask the servers in $DEBUGINFOD_URLS for debug files that are not on disk. Off at
// first, since a download can take minutes. Fails if the variable is set but cannot be honoured.
struct error *image_use_debuginfod(void);
