// An address space: which file is behind each executable address of one process.
//
// A space is filled from the process's maps file, from the kernel's mmap records, or both. Files
// are opened when an address first needs them, through the process's own mount namespace and with
// no more rights than it has, and stay open while a mapping refers to them.
//
// One thread at a time uses a space. Different spaces, forks of one another included, may be used
// by different threads.
#pragma once

#include "base/error.h"

#include <sys/types.h>

struct image;
struct space;

enum mapping_kind {
	MAPPING_FILE,
	MAPPING_VDSO,
	MAPPING_ANONYMOUS, // Generated code, usually.
};

// One executable range. It never changes once a lookup has returned it. It is valid until the
// space is next changed, or for as long as a reference is held.
struct mapping {
	uint64_t id; // Never zero and never reused in this engine. Forks share it.
	uint64_t start, end;
	uint64_t offset; // In the file, of start.
	uint64_t bias;	 // address - bias is the ELF virtual address; the file offset if no image.
	enum mapping_kind kind;
	const char *path;    // As the process sees it, without " (deleted)". Never NULL.
	struct image *image; // NULL unless an ELF file known to be the mapped one was opened.
};

const struct mapping *mapping_ref(const struct mapping *mapping);
void mapping_unref(const struct mapping *mapping);

// Whose space it is, as the engine's own namespaces see it.
struct space_owner {
	pid_t pid;
	uid_t uid; // Files are opened with these rights. (uid_t)-1: read both from /proc.
	gid_t gid;
};

// An empty space. Takes hold of the process's root directory, so that its files can still be
// opened after it has gone.
struct space *space_create(struct space_owner owner);
void space_destroy(struct space *space);

// A child's space: the mappings are shared until either side changes them.
struct space *space_fork(struct space *parent, pid_t child);

// The process called exec: forgets the mappings, the descriptors and the JIT names.
void space_exec(struct space *space);

// Hands over the process's maps and mem descriptors (either may be -1), which the space closes.
// Reads nothing yet. With a maps descriptor, a lookup that finds nothing reads the maps again.
void space_adopt(struct space *space, int maps_fd, int mem_fd);

// The adopted mem descriptor, or -1.
int space_mem_fd(const struct space *space);

// Brings the mappings up to date from the adopted descriptor, or else from /proc/PID/maps.
// Unchanged mappings keep their identity. On failure, or if the process has gone, all are kept.
struct error *space_read_maps(struct space *space);

// How often the maps were read, for statistics.
uint64_t space_maps_reads(const struct space *space);

// An executable range as a PERF_RECORD_MMAP2 or a line of the maps file describes it.
struct mapped_range {
	uint64_t start, end, offset;
	uint32_t major, minor;
	uint64_t inode;		 // 0 if unknown or anonymous.
	const uint8_t *build_id; // If build_id_size is not 0, the file must have this build id.
	size_t build_id_size;
	const char *path; // "//anon", "[vdso]" and " (deleted)" are understood.
};

// Adds a range, in place of whatever it overlaps.
void space_map(struct space *space, const struct mapped_range *entry);

// Opens now every file not yet opened, for a process that may soon be out of reach.
void space_open_files(struct space *space);

// The mapping that holds the address, its file opened; NULL if there is none.
const struct mapping *space_find(struct space *space, uint64_t address);

// The name that the process's /tmp/perf-PID.map gives to generated code, or NULL. The text is
// valid until the space is destroyed or space_exec() is called.
const char *space_jit_name(struct space *space, uint64_t address);
