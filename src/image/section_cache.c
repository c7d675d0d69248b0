#include "image/section_cache.h"

#include "base/alloc.h"
#include "base/cache_file.h"
#include "base/file.h"
#include "base/text.h"
#include "image/names.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#define HEADER_BYTES 4096 // So that what follows can be mapped.
#define MIN_SECTION_BYTES (32 * KIB)
#define MAX_SECTION_BYTES (16 * MIB)

// One state of one debug file. A build id would not do, since anyone can forge it.
struct origin {
	uint64_t device, inode, size;
	struct timespec changed;
};

struct section_cache {
	const struct elf_file *file;
	char *name;
	struct origin origin;
	size_t kept;
};

static char *_Atomic folder;

void image_use_cache_folder(const char *path)
{
	char *none = NULL, *copy = xstrdup(path);
	if (!atomic_compare_exchange_strong(&folder, &none, copy))
		free(copy);
}

const char *section_cache_owner(const char *image_path)
{
	const char *name = path_base_name(image_path);
	if (text_starts_with(name, "ld-linux"))
		return "loader";
	return text_starts_with(name, "libc.so") ? "libc" : NULL;
}

// The file is mapped, not read, since little of it is needed. It is never changed in place.
static size_t map_kept(const struct section_cache *cache, struct contents *buffer)
{
	struct stat status;
	struct origin origin;
	CLEANUP(drop_fd) int fd = cache_file_open(folder, cache->name, &status);
	if (fd < 0 || status.st_size <= HEADER_BYTES ||
	    (size_t)status.st_size - HEADER_BYTES > buffer->size ||
	    pread(fd, &origin, sizeof(origin), 0) != sizeof(origin) ||
	    memcmp(&origin, &cache->origin, sizeof(origin)) != 0)
		return 0;
	size_t size = (size_t)status.st_size - HEADER_BYTES;
	if (mmap(buffer->data, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED, fd,
		 HEADER_BYTES) != MAP_FAILED)
		return size;
	// A failed mapping may have taken the old one away.
	size = buffer->size;
	contents_deinit(buffer);
	contents_init_blank(buffer, size);
	return 0;
}

struct section_cache *section_cache_open(const struct elf_file *file, const char *section_name,
					 struct contents *buffer, size_t *ready)
{
	struct stat status;
	if (!folder || !file->cache_owner || buffer->size < MIN_SECTION_BYTES ||
	    buffer->size > MAX_SECTION_BYTES || !file->contents.guard ||
	    fstat(file->contents.fd, &status) != 0)
		return NULL;
	struct section_cache *cache = NEW(struct section_cache);
	*cache = (struct section_cache){
		.file = file,
		.name = xasprintf("%s%s-1", file->cache_owner, section_name),
		.origin = { status.st_dev, status.st_ino, status.st_size, status.st_ctim },
	};
	*ready = cache->kept = map_kept(cache, buffer);
	return cache;
}

void section_cache_close(struct section_cache *cache, const struct contents *buffer, size_t ready)
{
	if (!cache)
		return;
	if (ready > cache->kept && contents_check(&cache->file->contents) == CONTENTS_UNCHANGED) {
		uint8_t header[HEADER_BYTES] = { 0 };
		memcpy(header, &cache->origin, sizeof(cache->origin));
		struct iovec parts[] = { { header, sizeof(header) }, { buffer->data, ready } };
		cache_file_store(folder, cache->name, parts, ARRAY_SIZE(parts));
	}
	free(cache->name);
	free(cache);
}
