#include "client/own_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "arch/syscall.h"
#include "client/sandbox.h"
#include "client/state.h"

enum {
	MAX_RANGES = 512, // More are only missed by mlockall() and by a later session's accounts.
};

static struct {
	_Atomic uint64_t start, size;
} ranges[MAX_RANGES] LARGE;
static _Atomic uint32_t range_count;
static atomic_bool future_is_locked;

static void announce(struct session *session, uint64_t start, uint64_t size)
{
	struct record_range record = { { .type = RECORD_OWN_MEMORY }, start, size };
	if (session && size)
		session_send(session, &record, sizeof(record));
}

void own_memory_announce(struct session *session)
{
	for (uint32_t i = 0; i < MIN(range_count, MAX_RANGES); i++)
		announce(session, ranges[i].start, ranges[i].size);
}

void own_memory_add(void *memory, size_t size)
{
	uint32_t index = atomic_fetch_add(&range_count, 1);
	if (index < MAX_RANGES) {
		ranges[index].start = (uint64_t)memory;
		ranges[index].size = size;
	}
	announce(client_current_session(), (uint64_t)memory, size);
}

static void *map(void *address, size_t size, int protection, int flags, int fd)
{
	long result = RAW_SYSCALL(SYS_mmap, address, size, protection, flags, fd);
	return result < 0 ? NULL : (void *)result;
}

// Under MCL_FUTURE a new mapping would be filled and counted against the limit on locked memory.
// Growing an unlocked page into it avoids both.
static void *map_unlocked(void *address, size_t size, int protection, int flags, int fd)
{
	if (!future_is_locked || !sandbox_allows(SYS_munlock) || !sandbox_allows(SYS_mremap))
		return map(address, size, protection, flags | (address ? MAP_FIXED : 0), fd);
	void *seed = map(NULL, PAGE_BYTES, protection, flags, fd);
	if (!seed)
		return NULL;
	RAW_SYSCALL(SYS_munlock, seed, PAGE_BYTES);
	long result = RAW_SYSCALL(SYS_mremap, seed, PAGE_BYTES, size,
				  MREMAP_MAYMOVE | (address ? MREMAP_FIXED : 0), address);
	if (result >= 0)
		return (void *)result;
	RAW_SYSCALL(SYS_munmap, seed, PAGE_BYTES);
	return NULL;
}

static void *map_private(void *address, size_t size)
{
	return sandbox_allows_private_maps()
		       ? map_unlocked(address, size, PROT_READ | PROT_WRITE, OWN_MAP_FLAGS, -1)
		       : NULL;
}

void *client_map(size_t size)
{
	size = align_up(size, PAGE_BYTES);
	void *memory = map_private(NULL, size);
	if (memory)
		own_memory_add(memory, size);
	return memory;
}

bool own_memory_zero(void *memory, size_t size)
{
	return map_private(memory, size);
}

bool own_memory_share(void *memory, size_t size, int protection, int fd)
{
	return map_unlocked(memory, size, protection, MAP_SHARED, fd);
}

bool own_memory_wipe_on_fork(void *memory, size_t size)
{
	return sandbox_allows(SYS_madvise) &&
	       RAW_SYSCALL(SYS_madvise, memory, size, MADV_WIPEONFORK) == 0;
}

typedef uint64_t range_visitor(uint64_t start, uint64_t size);

// Visits the parts of [start, end) that are not the client's, and adds up the results.
static uint64_t visit_programs_part(uint64_t start, uint64_t end, range_visitor *visit)
{
	uint64_t sum = 0;
	while (start < end) {
		uint64_t own_start = end, own_end = end;
		for (uint32_t i = 0; i < MIN(range_count, MAX_RANGES); i++) {
			if (ranges[i].start < own_start &&
			    ranges[i].start + ranges[i].size > start) {
				own_start = ranges[i].start;
				own_end = own_start + ranges[i].size;
			}
		}
		if (start < own_start)
			sum += visit(start, own_start - start);
		start = own_end;
	}
	return sum;
}

// Each line of the maps file starts with "START-END ", in hex.
static uint64_t visit_programs_mappings(long maps, range_visitor *visit)
{
	uint64_t bounds[2] = { 0, 0 }, sum = 0;
	unsigned field = 0;
	char text[512] = "";
	RAW_SYSCALL(SYS_lseek, maps, 0, SEEK_SET);
	for (long size; (size = RAW_SYSCALL(SYS_read, maps, text, sizeof(text))) > 0;) {
		for (long i = 0; i < size; i++) {
			if (text[i] == '\n') {
				sum += visit_programs_part(bounds[0], bounds[1], visit);
				bounds[0] = bounds[1] = field = 0;
			} else if (text[i] == '-' || text[i] == ' ') {
				field++;
			} else if (field < 2) {
				int digit = text[i] <= '9' ? text[i] - '0' : text[i] - 'a' + 10;
				bounds[field] = bounds[field] * 16 + (uint64_t)digit;
			}
		}
	}
	return sum;
}

static uint64_t measure(uint64_t start, uint64_t size)
{
	(void)start;
	return size;
}

static uint64_t lock(uint64_t start, uint64_t size)
{
	return (uint64_t)RAW_SYSCALL(SYS_mlock, start, size);
}

static uint64_t lock_on_fault(uint64_t start, uint64_t size)
{
	return (uint64_t)RAW_SYSCALL(SYS_mlock2, start, size, MLOCK_ONFAULT);
}

// The kernel holds the whole address space against the limit, the client's part included.
static bool program_alone_is_within_limit(long maps)
{
	struct rlimit limit = { 0, 0 };
	RAW_SYSCALL(SYS_prlimit64, 0, RLIMIT_MEMLOCK, NULL, &limit);
	return visit_programs_mappings(maps, measure) <= limit.rlim_cur;
}

static long lock_all_but_own(int flags, long maps)
{
	long result = RAW_SYSCALL(SYS_mlockall, flags | MCL_ONFAULT);
	if (result < 0 && (result != -ENOMEM || !program_alone_is_within_limit(maps)))
		return result;
	for (uint32_t i = 0; i < MIN(range_count, MAX_RANGES); i++)
		RAW_SYSCALL(SYS_munlock, ranges[i].start, ranges[i].size);
	visit_programs_mappings(maps, flags & MCL_ONFAULT ? lock_on_fault : lock);
	return flags & MCL_FUTURE ? RAW_SYSCALL(SYS_mlockall, flags & ~MCL_CURRENT) : 0;
}

EXPORT int mlockall(int flags)
{
	long maps = -1;
	if ((flags & MCL_CURRENT) && !sandbox_has_filter())
		maps = RAW_SYSCALL(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
	long result = maps < 0 ? RAW_SYSCALL(SYS_mlockall, flags) : lock_all_but_own(flags, maps);
	if (maps >= 0)
		RAW_SYSCALL(SYS_close, maps);
	if (result < 0) {
		errno = (int)-result;
		return -1;
	}
	future_is_locked = flags & MCL_FUTURE;
	return 0;
}
