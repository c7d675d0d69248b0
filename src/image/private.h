// What the files that implement image.h and names.h share.
#pragma once

#include "base/intern.h"
#include "image/section.h"
#include "image/symbols.h"

#include <pthread.h>
#include <stdatomic.h>

// Longer names are cut.
#define MAX_NAME_BYTES (32 * KIB)

// Tells one state of one file from all others.
struct file_identity {
	dev_t device;
	ino_t inode;
	off_t size;
	struct timespec changed;
};

struct slot {
	pthread_mutex_t lock;
	atomic_bool made;
	void *value;
	void (*destroy)(void *);
};

struct kept_section {
	const struct elf_file *file;
	char *name;
	struct section section;
};

// Slots of this module's own, after the public ones.
enum {
	SLOT_DEBUG_FILE = IMAGE_SLOT_COUNT,
	SLOT_SYMBOLS,
	SLOT_NAMES,
	SLOT_COUNT
};

struct image {
	// These never change.
	char *path;
	struct build_id build_id;
	uint64_t serial;
	struct image_viewer viewer;
	struct elf_file *file; // NULL if only the build id is known.

	// Under the cache's lock.
	size_t references;
	uint64_t unused_since;
	VEC(struct file_identity) identities;

	struct slot slots[SLOT_COUNT];

	pthread_mutex_t sections_lock;
	VEC(struct kept_section *) sections;
};

// Takes over the file, which may be NULL.
struct image *image_create(struct elf_file *file, const struct build_id *id, const char *path,
			   const struct image_viewer *viewer);
void image_destroy(struct image *image);

// The debug file that the system's folders or the debug link lead to, or NULL.
const struct elf_file *image_local_debug_file(struct image *image);
