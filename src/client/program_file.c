#include "client/program_file.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "arch/syscall.h"

enum {
	MAX_INTERPRETERS = 4,
	MAX_SEGMENTS = 20,
	MAX_DYNAMIC = 48,
	MAX_NEEDED = 2
};

extern HIDDEN const ElfW(Ehdr) __ehdr_start; // NOLINT: the linker's name for the client's header.

struct elf {
	long fd;
	size_t segment_count;
	ElfW(Phdr) segments[MAX_SEGMENTS];
};

// What cannot be read is zero, and the last byte always is.
static void read_at(long fd, void *buffer, size_t size, uint64_t offset)
{
	memset(buffer, 0, size);
	RAW_SYSCALL(SYS_pread64, fd, buffer, size - 1, offset);
}

bool program_file_names_sanitizer(const char *names)
{
	static const char sanitizers[][12] = { "libasan.", "libtsan.", "liblsan.", "libhwasan.",
					       "libclang_rt" };
	for (size_t i = 0; i < ARRAY_SIZE(sanitizers); i++) {
		if (strstr(names, sanitizers[i]))
			return true;
	}
	return false;
}

static uint64_t file_offset(const struct elf *elf, uint64_t address)
{
	for (size_t i = 0; i < elf->segment_count; i++) {
		const ElfW(Phdr) *segment = &elf->segments[i];
		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
			return address - segment->p_vaddr + segment->p_offset;
	}
	return 0;
}

// Compilers put a sanitizer's library first.
static bool needs_sanitizer(const struct elf *elf, const ElfW(Phdr) * segment)
{
	ElfW(Dyn) entries[MAX_DYNAMIC];
	read_at(elf->fd, entries, sizeof(entries), segment->p_offset);
	uint64_t strings = 0;
	for (size_t i = 0; i < MAX_DYNAMIC && entries[i].d_tag != DT_NULL; i++) {
		if (entries[i].d_tag == DT_STRTAB)
			strings = file_offset(elf, entries[i].d_un.d_ptr);
	}
	for (size_t i = 0; strings && i < MAX_NEEDED && entries[i].d_tag == DT_NEEDED; i++) {
		char name[32];
		read_at(elf->fd, name, sizeof(name), strings + entries[i].d_un.d_val);
		if (program_file_names_sanitizer(name))
			return true;
	}
	return false;
}

static bool has_other_loader(const struct elf *elf, const ElfW(Phdr) * segment)
{
	char loader[160];
	read_at(elf->fd, loader, sizeof(loader), segment->p_offset);
	return strstr(loader, "musl") || strstr(loader, "uClibc") || strstr(loader, "linker64");
}

static bool is_foreign(long fd, const ElfW(Ehdr) * header)
{
	if (header->e_ident[EI_CLASS] != __ehdr_start.e_ident[EI_CLASS] ||
	    header->e_machine != __ehdr_start.e_machine)
		return true;
	struct elf elf = { .fd = fd, .segment_count = MIN(header->e_phnum, MAX_SEGMENTS) };
	read_at(fd, elf.segments, sizeof(elf.segments), header->e_phoff);
	for (size_t i = 0; i < elf.segment_count; i++) {
		const ElfW(Phdr) *segment = &elf.segments[i];
		if ((segment->p_type == PT_INTERP && has_other_loader(&elf, segment)) ||
		    (segment->p_type == PT_DYNAMIC && needs_sanitizer(&elf, segment)))
			return true;
	}
	return false;
}

// Opening anything but a regular file could have effects. An empty path stands for `folder` itself.
static long open_program(int folder, const char *path)
{
	struct stat status = { 0 };
	long result = RAW_SYSCALL(SYS_newfstatat, folder, path, &status, AT_EMPTY_PATH);
	if (result < 0 || !S_ISREG(status.st_mode))
		return -ENOENT;
	if (!*path)
		return RAW_SYSCALL(SYS_fcntl, folder, F_DUPFD_CLOEXEC, 0);
	return RAW_SYSCALL(SYS_openat, folder, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

enum program_kind program_file_examine(int folder, const char *path)
{
	union {
		ElfW(Ehdr) header;
		char text[256];
	} start;
	for (int depth = 0; depth <= MAX_INTERPRETERS; depth++) {
		long fd = open_program(folder, path);
		if (fd < 0)
			return fd == -ENOENT ? PROGRAM_MISSING : PROGRAM_ORDINARY;
		read_at(fd, &start, sizeof(start), 0);
		bool foreign =
			!memcmp(start.text, ELFMAG, SELFMAG) && is_foreign(fd, &start.header);
		RAW_SYSCALL(SYS_close, fd);
		if (memcmp(start.text, "#!", 2) != 0)
			return foreign ? PROGRAM_FOREIGN : PROGRAM_ORDINARY;
		char *interpreter = start.text + 2 + strspn(start.text + 2, " \t");
		interpreter[strcspn(interpreter, " \t\n")] = '\0';
		if (!*interpreter)
			break;
		path = interpreter;
		folder = AT_FDCWD;
	}
	return PROGRAM_ORDINARY;
}

const char *program_file_search(const char *name, char path[WIRE_PATH_BYTES])
{
	if (strchr(name, '/'))
		return name;
	const char *folders = getenv("PATH");
	for (folders = folders ? folders : "/bin:/usr/bin";; folders++) {
		size_t length = strcspn(folders, ":");
		if (length + strlen(name) + 2 <= WIRE_PATH_BYTES) {
			char *end = mempcpy(path, folders, length);
			stpcpy(length ? stpcpy(end, "/") : end, name);
			if (RAW_SYSCALL(SYS_faccessat, AT_FDCWD, path, X_OK) == 0)
				return path;
		}
		folders += length;
		if (!*folders)
			return name;
	}
}
