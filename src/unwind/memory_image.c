// Rebuilds an ELF file from the memory of a process that maps it.
#include "base/alloc.h"
#include "base/file.h"
#include "base/proc.h"
#include "unwind/mapped_file.h"

#include <fcntl.h>
#include <unistd.h>

#define MAX_FILE_BYTES (512 * MIB)

enum {
	PAGE_BYTES = 4096,
	// Segments lie up to this much further apart in memory than in the file.
	MAX_PADDING_PAGES = 1024,
	MAX_SEGMENTS = (PAGE_BYTES - sizeof(Elf64_Ehdr)) / sizeof(Elf64_Phdr),
};

struct loaded_file {
	int mem_fd;
	uint64_t bias;
	uint64_t size; // Up to the end of the last segment.
	Elf64_Ehdr header;
	Elf64_Phdr segments[MAX_SEGMENTS];
};

static bool read_memory(const struct loaded_file *file, uint64_t address, void *to, size_t size)
{
	return pread(file->mem_fd, to, size, (off_t)address) == (ssize_t)size;
}

static uint64_t page_of(uint64_t address)
{
	return address & ~(uint64_t)(PAGE_BYTES - 1);
}

static bool read_headers(struct loaded_file *file, uint64_t address)
{
	const Elf64_Ehdr *header = &file->header;
	return read_memory(file, address, &file->header, sizeof(*header)) &&
	       !memcmp(header->e_ident, ELFMAG, SELFMAG) &&
	       header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_phoff == sizeof(*header) &&
	       header->e_phnum <= MAX_SEGMENTS &&
	       read_memory(file, address + header->e_phoff, file->segments,
			   header->e_phnum * sizeof(Elf64_Phdr));
}

// Whether a file whose header is at this address would have made exactly this mapping.
static bool explains(struct loaded_file *file, uint64_t address, const struct mapping *mapping)
{
	bool found = false;
	file->size = 0;
	for (size_t i = 0; i < file->header.e_phnum; i++) {
		const Elf64_Phdr *segment = &file->segments[i];
		if (segment->p_type != PT_LOAD)
			continue;
		if (segment->p_offset > MAX_FILE_BYTES || segment->p_filesz > MAX_FILE_BYTES)
			return false;
		if (!file->size)
			file->bias = address - segment->p_vaddr;
		file->size = MAX(file->size, segment->p_offset + segment->p_filesz);
		uint64_t start = file->bias + segment->p_vaddr;
		found |= (segment->p_flags & PF_X) && page_of(start) == mapping->start &&
			 page_of(segment->p_offset) == mapping->offset &&
			 align_up(start + segment->p_memsz, PAGE_BYTES) == mapping->end;
	}
	return found && file->size >= sizeof(Elf64_Ehdr) && file->size <= MAX_FILE_BYTES;
}

static bool find_headers(struct loaded_file *file, const struct mapping *mapping)
{
	for (uint64_t padding = 0; padding <= MAX_PADDING_PAGES; padding++) {
		uint64_t address = mapping->start - mapping->offset - padding * PAGE_BYTES;
		if (read_headers(file, address))
			return explains(file, address, mapping);
	}
	return false;
}

// The loader has added the bias to the addresses in the dynamic section.
static void undo_relocation(uint8_t *dynamic, size_t size, uint64_t bias)
{
	Elf64_Dyn entry;
	for (size_t at = 0; at + sizeof(entry) <= size; at += sizeof(entry)) {
		memcpy(&entry, dynamic + at, sizeof(entry));
		if (entry.d_tag != DT_DEBUG && entry.d_un.d_ptr - bias < MAX_FILE_BYTES)
			entry.d_un.d_ptr -= bias;
		memcpy(dynamic + at, &entry, sizeof(entry));
	}
}

// Writable segments are the program's data, and stay unread.
static bool copy_segments(const struct loaded_file *file, uint8_t *bytes)
{
	for (size_t i = 0; i < file->header.e_phnum; i++) {
		const Elf64_Phdr *segment = &file->segments[i];
		bool is_constant = segment->p_type == PT_LOAD && !(segment->p_flags & PF_W);
		if (!is_constant && segment->p_type != PT_DYNAMIC)
			continue;
		if (segment->p_offset > file->size ||
		    segment->p_filesz > file->size - segment->p_offset ||
		    !read_memory(file, file->bias + segment->p_vaddr, bytes + segment->p_offset,
				 segment->p_filesz))
			return false;
		if (!is_constant)
			undo_relocation(bytes + segment->p_offset, segment->p_filesz, file->bias);
	}
	Elf64_Ehdr header = file->header;
	header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
	memcpy(bytes, &header, sizeof(header));
	return true;
}

struct image *memory_image_open(const struct mapping *mapping, const struct origin *origin)
{
	CLEANUP(drop_fd)
	int opened = origin->mem_fd < 0 ? proc_open(origin->pid, "mem", O_RDONLY) : -1;
	struct loaded_file file = { .mem_fd = origin->mem_fd < 0 ? opened : origin->mem_fd };
	if (file.mem_fd < 0 || !find_headers(&file, mapping))
		return NULL;
	CLEANUP(drop_free) uint8_t *bytes = calloc(1, file.size);
	struct image *image = NULL;
	if (bytes && copy_segments(&file, bytes))
		error_destroy(image_open_memory(bytes, file.size, mapping->path, &origin->viewer,
						&image));
	return image;
}
