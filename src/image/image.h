// An image is one ELF file that some process maps. It is held open, so it can still be read after
// dlclose(), deletion or exit, and it is indexed only when something is first asked of it.
//
// Every function may be called from any thread. Addresses are ELF virtual addresses, as addr2line
// takes them (Perfetto's rel_pc). Pointers that an image hands out live as long as the image.
//
// A file that is truncated or rewritten while it is held never causes a fault or a wrong name:
// what had been read stays, and the rest is unknown.
#pragma once

#include "base/error.h"

#include <elf.h>
#include <sys/types.h>

#define BUILD_ID_MAX 64

struct image;

struct build_id {
	uint8_t size; // 0 if the file has none.
	uint8_t bytes[BUILD_ID_MAX];
};

// On whose behalf a file is opened. Debug files are read with these rights, and images are never
// shared between users, since anyone can forge a build id. NULL stands for cairn's own user.
struct image_viewer {
	uid_t uid;
	gid_t gid;
	int root_fd; // The process's root directory, or -1. Borrowed.
};

// Returns a reference to the image of the regular file open at fd, which is borrowed. Files with
// the same inode, or the same build id and size, give the same image. path is where the process
// sees the file; it serves to find debug files. Costs one fstat() if the inode is known.
struct error *image_open_fd(int fd, const char *path, const struct image_viewer *viewer,
			    struct image **ret);

// The same for a path, opened under the viewer's root and with the viewer's rights.
struct error *image_open_path(const char *path, const struct image_viewer *viewer,
			      struct image **ret);

// The same for an ELF file in memory, such as the vdso. The bytes are copied.
struct error *image_open_memory(const void *bytes, size_t size, const char *name,
				const struct image_viewer *viewer, struct image **ret);

// An image with no file, whose names can only come from debug files. The build id is not empty.
struct image *image_open_build_id(const struct build_id *id, const char *path);

struct image *image_ref(struct image *image);

// Accepts NULL. The last few unused images are kept, since the next process often wants them.
void image_unref(struct image *image);

// Closes the images that nobody refers to. Call it when a recording ends.
void image_release_unused(void);

// The path under which the image was first opened. Another process may know it by another.
const char *image_path(const struct image *image);
const struct build_id *image_build_id(const struct image *image);

// Identifies the image: never 0, and never given to another.
uint64_t image_serial(const struct image *image);

bool build_id_equal(const struct build_id *a, const struct build_id *b);

// Writes lower-case hexadecimal digits and returns text.
char *build_id_format(const struct build_id *id, char text[static 2 * BUILD_ID_MAX + 1]);

// The reverse. False unless the text is a whole, non-empty build id.
bool build_id_parse(const char *text, struct build_id *ret);

// The file's structure. None of these waits for naming.

const Elf64_Ehdr *image_header(const struct image *image);
const Elf64_Phdr *image_segments(const struct image *image, size_t *count);

// Finds p_vaddr - p_offset of the segment that a mapping of this file offset shows, preferring an
// executable one. Then address = pc - mapping start + file_offset + *bias.
bool image_load_bias(const struct image *image, uint64_t file_offset, uint64_t *bias);

// Bytes of the file. They stay readable, but become zeros or other bytes if the file changes, so
// check bounds while parsing and ask image_intact() before keeping a result.
struct image_bytes {
	const uint8_t *data; // NULL if there are none.
	size_t size;
	uint64_t address; // Of data[0].
};

// From address to the end of the file's part of the segment that holds it.
struct image_bytes image_bytes_at(struct image *image, uint64_t address);

// A section of the file itself, decompressed if need be.
struct image_bytes image_section(struct image *image, const char *name);

// A section of the separate debug file, such as .debug_frame. It looks on local disks only.
struct image_bytes image_debug_section(struct image *image, const char *name);

// Whether the file still holds what it held when it was opened. Costs one fstat().
bool image_intact(struct image *image);

// Data that other modules derive from an image and that is destroyed with it.
enum image_slot {
	IMAGE_SLOT_CFI,
	IMAGE_SLOT_RULES,
	IMAGE_SLOT_GO,
	IMAGE_SLOT_COUNT
};

// Returns the slot's value; the first call makes it with create(), while other callers for that
// slot wait. After that it is one atomic load. destroy() is not called for NULL.
void *image_slot(struct image *image, enum image_slot slot, void *(*create)(struct image *),
		 void (*destroy)(void *));

struct image_symbol {
	const char *name; // As in the file: mangled.
	uint64_t address;
	uint64_t size;
};

// The function that covers address, by the file's own symbol tables and PLT. Never reads DWARF.
bool image_symbol_at(struct image *image, uint64_t address, struct image_symbol *ret);

// A function or object that the file itself defines, in its default version. Linear in the number
// of symbols. An indirect function (STT_GNU_IFUNC) is not returned. ret->name is `name` itself.
// The address of a thread-local object is its offset in the file's block.
bool image_symbol_named(struct image *image, const char *name, struct image_symbol *ret);
