#include "recording/client_library.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define LIBRARY_NAME "libcairn.so"
#define MAX_LIBRARY_SIZE (64 * MIB)

struct error *client_library_find(char **path)
{
	static const char *const places[] = { ".", CAIRN_BIN_TO_LIB };
	CLEANUP(drop_free) char *folder = proc_read_link(0, "exe");
	if (!folder)
		return error_hint(error_from_errno(errno, "cannot read /proc/self/exe"),
				  "cairn needs /proc to be mounted");
	*(char *)path_base_name(folder) = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		CLEANUP(drop_free)
		char *candidate = xasprintf("%s%s/" LIBRARY_NAME, folder, places[i]);
		if ((*path = realpath(candidate, NULL)))
			return NULL;
	}
	return error_hint(error_create("cannot find " LIBRARY_NAME " in %s or %s" CAIRN_BIN_TO_LIB,
				       folder, folder),
			  "keep it beside the cairn program, or install both with cmake --install");
}

static bool anyone_can_read(const char *path)
{
	CLEANUP(drop_free) char *part = xstrdup(path);
	for (mode_t needed = S_IROTH; *part; needed = S_IXOTH) {
		struct stat file;
		if (stat(part, &file) || !(file.st_mode & needed))
			return false;
		*strrchr(part, '/') = '\0';
	}
	return true;
}

// Another user could have made the folder first, to slip in a library of theirs.
static bool make_own_folder(const char *path)
{
	struct stat folder;
	if (mkdir(path, 0755) == 0)
		chmod(path, 0755);
	return lstat(path, &folder) == 0 && S_ISDIR(folder.st_mode) && folder.st_uid == geteuid() &&
	       !(folder.st_mode & (S_IWGRP | S_IWOTH));
}

static bool write_copy(const char *path, const struct buf *content)
{
	CLEANUP(drop_free) char *draft = xasprintf("%s.XXXXXX", path);
	CLEANUP(drop_fd) int fd = mkostemp(draft, O_CLOEXEC);
	if (fd < 0)
		return false;
	if (!fd_write_all(fd, content->data, content->size) && !fchmod(fd, 0755) &&
	    !rename(draft, path))
		return true;
	unlink(draft);
	return false;
}

static char *copy_into(const char *place, const struct buf *content)
{
	struct statvfs mount;
	if (statvfs(place, &mount) || (mount.f_flag & ST_NOEXEC))
		return NULL;
	CLEANUP(drop_free) char *own = xasprintf("%s/cairn-library-%u", place, geteuid());
	CLEANUP(drop_free)
	char *version = xasprintf("%s/%016" PRIx64, own, hash_bytes(content->data, content->size));
	if (!make_own_folder(own) || !make_own_folder(version))
		return NULL;
	CLEANUP(drop_free) char *path = xasprintf("%s/" LIBRARY_NAME, version);
	return access(path, R_OK) == 0 || write_copy(path, content) ? take_ptr(&path) : NULL;
}

struct error *client_library_for_preload(char **path)
{
	// The first is still in sight of a program that takes a private /tmp.
	static const char *const places[] = { "/dev/shm", "/var/tmp", "/tmp" };
	CLEANUP(drop_free) char *library = NULL;
	struct error *err = client_library_find(&library);
	if (err)
		return err;
	bool can_be_named = !strpbrk(library, " :$");
	if (!can_be_named || (geteuid() == 0 && !anyone_can_read(library))) {
		CLEANUP(buf_deinit) struct buf content = { 0 };
		int errnum = file_read(library, MAX_LIBRARY_SIZE, &content);
		if (errnum)
			return error_from_errno(errnum, "cannot read %s", library);
		for (size_t i = 0; i < ARRAY_SIZE(places); i++)
			if ((*path = copy_into(places[i], &content)))
				return NULL;
	}
	if (!can_be_named)
		return error_hint(
			error_create("cannot preload %s, and found no temporary folder for a copy",
				     library),
			"install cairn under a path with no space, colon or dollar sign");
	*path = take_ptr(&library);
	return NULL;
}
