// The mmap heap: the program's anonymous mappings, unsampled. What a foreign allocator maps is
// reported as the allocator's instead. glibc's malloc and its loader do not come through here.
//
// A range is recorded after it is mapped and before it is unmapped, so records are in the right
// order even when another thread gets the same addresses at once.
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "arch/syscall.h"
#include "client/foreign.h"
#include "client/sandbox.h"
#include "client/state.h"

#define MAX_EARLY_RANGES 64

// The allocator's first mappings, which it makes before the client can start.
static struct {
	_Atomic uint64_t address, size;
} early_ranges[MAX_EARLY_RANGES] LARGE;
static atomic_uint early_count;
static atomic_bool has_started;

static void send_range(struct session *session, enum record_type type, unsigned flags,
		       const void *address, size_t size)
{
	struct record_range record = {
		.header = { .type = (uint8_t)type,
			    .flags = (uint8_t)flags,
			    .heap = WIRE_HEAP_MMAP },
		.address = (uint64_t)address,
		.size = align_up(size, PAGE_BYTES),
	};
	if (session && record.size)
		session_send(session, &record, sizeof(record));
}

static void send_undo(struct session *session, const void *address)
{
	struct record_free record = { .header = { .type = RECORD_UNDO_FREE,
						  .heap = WIRE_HEAP_MMAP },
				      .address = (uint64_t)address };
	session_send(session, &record, sizeof(record));
}

static void send_mapping(struct session *session, unsigned flags, const void *address, size_t size,
			 const struct caller *caller)
{
	struct record_alloc record = {
		.header = { .flags = (uint8_t)flags, .heap = WIRE_HEAP_MMAP },
		.address = (uint64_t)address,
		.size = align_up(size, PAGE_BYTES),
		.interval = 1,
	};
	session_send_alloc(session, &record, caller);
}

// If not, the engine is still told whose the ranges are, to explain resident memory.
static bool records_mappings(struct session *session)
{
	return session && session_interval(session, WIRE_HEAP_MMAP);
}

// The allocator holds its locks here, so the client must not start or wake.
static void allocator_mapped(const void *address, size_t size)
{
	unsigned index = has_started ? MAX_EARLY_RANGES : early_count++;
	if (index < MAX_EARLY_RANGES) {
		early_ranges[index].address = (uint64_t)address;
		early_ranges[index].size = size;
	}
	send_range(client_current_session(), RECORD_OWN_MEMORY, RECORD_BY_ALLOCATOR, address, size);
}

static void allocator_unmapping(const void *address, size_t size)
{
	send_range(client_current_session(), RECORD_UNMAP, 0, address, size);
	// Allocators map more than they need, then trim an end to align the rest.
	for (unsigned i = 0; !has_started && i < MIN(early_count, MAX_EARLY_RANGES); i++) {
		uint64_t start = early_ranges[i].address, end = start + early_ranges[i].size;
		if ((uint64_t)address == start)
			early_ranges[i].address = start + MIN(size, end - start);
		else if ((uint64_t)address > start && (uint64_t)address + size == end)
			end = (uint64_t)address;
		early_ranges[i].size = end - early_ranges[i].address;
	}
}

// Mapping /dev/zero is the older way to ask for anonymous memory.
static bool is_zero_device(int fd)
{
	struct stat status = { 0 };
	return sandbox_allows(SYS_fstat) &&
	       raw_syscall(SYS_fstat, (long[6]){ fd, (long)&status }) == 0 &&
	       S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 5);
}

EXPORT void *mmap(void *hint, size_t size, int protection, int flags, int fd, off_t offset)
{
	__typeof__(mmap) *next = CLIENT_NEXT(mmap);
	void *address = next(hint, size, protection, flags, fd, offset);
	if (address == MAP_FAILED)
		return address;
	bool is_anonymous =
		(flags & MAP_ANONYMOUS) || (client_current_session() && is_zero_device(fd));
	if (!is_anonymous && !(flags & MAP_FIXED))
		return address;
	if (foreign_allocator_contains((uintptr_t)__builtin_return_address(0))) {
		allocator_mapped(address, size);
		return address;
	}
	struct session *session = client_session();
	if (!is_anonymous)
		send_range(session, RECORD_UNMAP, 0, address, size);
	else if (records_mappings(session))
		send_mapping(session, 0, address, size, CALLER());
	else
		send_range(session, RECORD_OWN_MEMORY, RECORD_BY_PROGRAM, address, size);
	return address;
}

EXPORT __typeof__(mmap) mmap64 __attribute__((alias("mmap"), nothrow, leaf));

EXPORT int munmap(void *address, size_t size)
{
	__typeof__(munmap) *next = CLIENT_NEXT(munmap);
	if (foreign_allocator_contains((uintptr_t)__builtin_return_address(0))) {
		allocator_unmapping(address, size);
		return next(address, size);
	}
	struct session *session = align_up(size, PAGE_BYTES) ? client_session() : NULL;
	send_range(session, RECORD_UNMAP, RECORD_PROVISIONAL, address, size);
	int status = next(address, size);
	if (status != 0 && records_mappings(session))
		send_undo(session, address);
	return status;
}

EXPORT void *mremap(void *old, size_t old_size, size_t size, int flags, ...)
{
	va_list arguments;
	va_start(arguments, flags);
	void *target = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? va_arg(arguments, void *) : NULL;
	va_end(arguments);
	__typeof__(mremap) *next = CLIENT_NEXT(mremap);
	if (foreign_allocator_contains((uintptr_t)__builtin_return_address(0))) {
		allocator_unmapping(old, old_size);
		void *address = next(old, old_size, size, flags, target);
		allocator_mapped(address == MAP_FAILED ? old : address,
				 address == MAP_FAILED ? old_size : size);
		return address;
	}

	// What the removal finds tells the engine whether the result is anonymous too. An old size
	// of 0 asks for a second view of shared pages, which adds no memory.
	struct session *session = client_session();
	bool moves = records_mappings(session) && align_up(old_size, PAGE_BYTES);
	send_range(session, RECORD_UNMAP, RECORD_PROVISIONAL, old, old_size);
	void *address = next(old, old_size, size, flags, target);
	if (address != MAP_FAILED && (flags & MREMAP_FIXED))
		send_range(session, RECORD_UNMAP, 0, address, size);
	if (address != MAP_FAILED && moves)
		send_mapping(session, RECORD_REMAPPED, address, size, CALLER());
	else if (address != MAP_FAILED && !records_mappings(session))
		send_range(session, RECORD_OWN_MEMORY, RECORD_BY_PROGRAM, address, size);
	if (moves && (address == MAP_FAILED || (flags & MREMAP_DONTUNMAP)))
		send_undo(session, old);
	return address;
}

static void announce_early_ranges(struct session *session, enum hello_reason reason)
{
	has_started = true;
	for (unsigned i = 0; reason == HELLO_STARTUP && i < MIN(early_count, MAX_EARLY_RANGES); i++)
		send_range(session, RECORD_OWN_MEMORY, RECORD_BY_ALLOCATOR,
			   (const void *)early_ranges[i].address, early_ranges[i].size);
}

CLIENT_EXTENSION(mmap_hooks) = { .start = announce_early_ranges };
