#include "cpu/kallsyms_cache.h"

#include "base/alloc.h"
#include "base/file.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

// The symbols and the names follow.
struct header {
	char boot_id[40];
	uint64_t first_address;
	uint64_t count, names_size;
};

static char *path_in(const char *folder)
{
	return xasprintf("%s/kernel-symbols-1.%u", folder, (unsigned)geteuid());
}

static bool start_header(uint64_t first_address, struct header *header)
{
	*header = (struct header){ .first_address = first_address };
	CLEANUP(buf_deinit) struct buf id = { 0 };
	if (file_read("/proc/sys/kernel/random/boot_id", sizeof(header->boot_id), &id))
		return false;
	memcpy(header->boot_id, id.data, id.size);
	return true;
}

// The file is only ever replaced whole, so the mapping stays good.
static bool map_private_file(const char *path, struct kallsyms_cache *cache)
{
	CLEANUP(drop_fd) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) || !S_ISREG(status.st_mode) ||
	    status.st_uid != geteuid() || (status.st_mode & 077) ||
	    (size_t)status.st_size < sizeof(struct header))
		return false;
	char *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (bytes != MAP_FAILED)
		*cache = (struct kallsyms_cache){ bytes, (size_t)status.st_size };
	return bytes != MAP_FAILED;
}

void kallsyms_cache_release(struct kallsyms_cache *cache)
{
	if (cache->bytes)
		munmap(cache->bytes, cache->size);
	*cache = (struct kallsyms_cache){ 0 };
}

bool kallsyms_cache_load(const char *folder, uint64_t first_address, struct kallsyms_cache *cache,
			 struct kernel_table *ret)
{
	CLEANUP(drop_free) char *path = path_in(folder);
	struct header wanted, header;
	if (!start_header(first_address, &wanted) || !map_private_file(path, cache))
		return false;
	memcpy(&header, cache->bytes, sizeof(header));
	size_t rest = cache->size - sizeof(header);
	if (memcmp(&header, &wanted, offsetof(struct header, count)) != 0 || !header.count ||
	    header.count > rest / sizeof(*ret->symbols) ||
	    header.names_size != rest - header.count * sizeof(*ret->symbols) ||
	    cache->bytes[cache->size - 1])
		return false;
	*ret = (struct kernel_table){
		.symbols = (const struct kernel_symbol *)(cache->bytes + sizeof(header)),
		.count = header.count,
		.names = cache->bytes + cache->size - header.names_size,
		.names_size = header.names_size,
	};
	return true;
}

void kallsyms_cache_store(const char *folder, uint64_t first_address, struct kernel_table table)
{
	struct header header;
	if (!start_header(first_address, &header))
		return;
	header.count = table.count;
	header.names_size = table.names_size;
	// Whatever the umask, since dormant clients of other users look into this folder.
	if (!mkdir(folder, 0755))
		chmod(folder, 0755);
	CLEANUP(drop_free) char *path = path_in(folder);
	CLEANUP(drop_free) char *draft = xasprintf("%s.XXXXXX", path);
	CLEANUP(drop_fd) int fd = mkostemp(draft, O_CLOEXEC);
	if (fd >= 0 && (fd_write_all(fd, &header, sizeof(header)) ||
			fd_write_all(fd, table.symbols, table.count * sizeof(*table.symbols)) ||
			fd_write_all(fd, table.names, table.names_size) || rename(draft, path)))
		unlink(draft);
}
