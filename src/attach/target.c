#include "attach/target.h"

#include "arch/thread_state.h"
#include "base/file.h"
#include "base/proc.h"
#include "image/cfi.h"
#include "image/program.h"
#include "unwind/maps.h"
#include "wire/attach.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

enum {
	MAX_LOADER_STATE_BYTES = 16 << 10
};

static uint64_t address_of(const struct mapping *mapping, const char *name)
{
	struct image_symbol symbol;
	return image_symbol_named(mapping->image, name, &symbol) ? mapping->bias + symbol.address
								 : 0;
}

// The dynamic symbols tell, whatever the file is called.
static enum code_owner classify(const struct mapping *mapping)
{
	if (address_of(mapping, WIRE_ATTACH_ENTRY))
		return CODE_OF_CLIENT;
	if (address_of(mapping, "gnu_get_libc_version"))
		return CODE_OF_LIBC;
	if (address_of(mapping, "_rtld_global"))
		return CODE_OF_LOADER;
	return address_of(mapping, "malloc") ? CODE_OF_ALLOCATOR : CODE_OF_PROGRAM;
}

enum code_owner target_owner_of(struct target *target, const struct mapping *mapping)
{
	if (!mapping || !mapping->image)
		return CODE_OF_PROGRAM;
	struct map_entry *entry = map_insert(&target->owners, image_serial(mapping->image));
	if (!entry->value)
		entry->value = 1 + classify(mapping);
	return (enum code_owner)(entry->value - 1);
}

enum code_owner target_owner_at(struct target *target, uint64_t address)
{
	return target_owner_of(target, space_find(target->space, address));
}

static void learn_libc(struct target *target, const struct mapping *libc)
{
	// The client needs this function, which came with glibc 2.35.
	target->dlopen = address_of(libc, "_dl_find_object") ? address_of(libc, "dlopen") : 0;
	target->dlerror = address_of(libc, "dlerror");
	target->mmap = address_of(libc, "mmap");
	target->munmap = address_of(libc, "munmap");
	struct image_bytes code = image_bytes_at(libc->image, libc->start - libc->bias);
	size_t size = MIN(code.size, libc->end - libc->start);
	ptrdiff_t offset = size ? code_find_signal_return(code.data, size) : -1;
	if (offset >= 0)
		target->signal_return = libc->start + (uint64_t)offset;
	uint64_t function = address_of(libc, "__errno_location");
	code = image_bytes_at(libc->image, function - libc->bias);
	int64_t distance = code_errno_offset_place(code.data, code.size);
	target->errno_offset_place = distance ? function + (uint64_t)distance : 0;
	struct image_symbol from, to;
	if (image_symbol_named(libc->image, "errno", &from) &&
	    image_symbol_named(libc->image, "__libc_dlerror_result", &to))
		target->errno_to_dlerror = (int64_t)(to.address - from.address);
}

static void learn_loader(struct target *target, const struct mapping *loader)
{
	struct image_symbol symbol = { 0 };
	image_symbol_named(loader->image, "_rtld_global", &symbol);
	target->loader_state = loader->bias + symbol.address;
	target->loader_state_size = MIN(symbol.size, MAX_LOADER_STATE_BYTES);
}

// Indexes are made on first use, and that should not be while a thread is held.
static void warm_up(const struct mapping *mapping, bool with_symbols)
{
	struct cfi_function function;
	struct image_symbol symbol;
	cfi_find(mapping->image, mapping->start - mapping->bias, &function);
	if (with_symbols)
		image_symbol_at(mapping->image, mapping->start - mapping->bias, &symbol);
}

// Returns whether it is libc's.
static bool learn_mapping(struct target *target, const struct mapping *mapping, bool is_executable)
{
	enum code_owner owner = target_owner_of(target, mapping);
	warm_up(mapping, is_executable || owner == CODE_OF_LIBC);
	if (owner == CODE_OF_ALLOCATOR && is_executable) {
		target->needs_waiting_thread = true;
		map_insert(&target->owners, image_serial(mapping->image))->value =
			1 + CODE_OF_PROGRAM;
	} else if (owner == CODE_OF_LIBC) {
		// Of several, in namespaces from dlmopen(), the program's own is the highest.
		learn_libc(target, mapping);
	} else if (owner == CODE_OF_LOADER) {
		learn_loader(target, mapping);
	}
	return owner == CODE_OF_LIBC;
}

// Moves to the next executable mapping that has an image and whose path holds `part`.
static const struct mapping *next_image(struct target *target, char **maps, const char *part,
					const char **path)
{
	for (struct mapped_range range; maps_next_executable(maps, &range);) {
		if (!strstr(range.path, part))
			continue;
		space_map(target->space, &range);
		const struct mapping *mapping = space_find(target->space, range.start);
		*path = range.path;
		if (mapping && mapping->image)
			return mapping;
	}
	return NULL;
}

void target_find_client(struct target *target)
{
	CLEANUP(buf_deinit) struct buf maps = { 0 };
	char *text = proc_read(target->pid, "maps", &maps) ? NULL : maps.data;
	const struct mapping *mapping = NULL;
	const char *path = NULL;
	target->client_entry = 0;
	while (!target->client_entry && (mapping = next_image(target, &text, "libcairn", &path)))
		target->client_entry = address_of(mapping, WIRE_ATTACH_ENTRY);
}

// Returns whether the process has glibc.
static bool learn_libraries(struct target *target)
{
	CLEANUP(buf_deinit) struct buf maps = { 0 };
	CLEANUP(drop_free) char *executable = proc_read_link(target->pid, "exe");
	char *text = proc_read(target->pid, "maps", &maps) ? NULL : maps.data;
	bool has_libc = false;
	const char *path = NULL;
	for (const struct mapping *mapping; (mapping = next_image(target, &text, "", &path));)
		has_libc |= learn_mapping(target, mapping, executable && !strcmp(path, executable));
	return has_libc;
}

// The second number of "Uid: REAL EFFECTIVE SAVED FILE-SYSTEM".
static unsigned effective_id(const char *status, const char *key)
{
	const char *field = proc_find_field(status, key);
	char *rest = NULL;
	if (!field)
		return (unsigned)-1;
	(void)strtoul(field, &rest, 10);
	return (unsigned)strtoul(rest, NULL, 10);
}

struct error *target_init(struct target *target, pid_t pid)
{
	*target = (struct target){ .pid = pid };
	CLEANUP(buf_deinit) struct buf status = { 0 };
	int errnum = proc_read(pid, "status", &status);
	if (errnum)
		return error_from_errno(ESRCH, "it has ended");
	target->uid = effective_id(status.data, "Uid");
	target->gid = effective_id(status.data, "Gid");
	CLEANUP(program_deinit) struct program program = { 0 };
	program_examine_process(pid, &program);
	target->needs_waiting_thread = program.kind == PROGRAM_GO_WITH_CGO;
	target->unwinder = unwinder_create();
	target->space = space_create((struct space_owner){ pid, target->uid, target->gid });
	space_adopt(target->space, proc_open(pid, "maps", O_RDONLY),
		    proc_open(pid, "mem", O_RDONLY));
	if (!learn_libraries(target)) {
		struct error *err = error_create("it has not loaded glibc");
		err->errnum = EAGAIN;
		return error_hint(err, "use --cpu, which works with any C library");
	}
	if (!target->dlopen || !target->mmap || !target->munmap || !target->signal_return)
		return error_hint(error_create("its glibc is older than 2.35"),
				  "run it on a newer system or image, or use --cpu");
	return NULL;
}

void target_deinit(struct target *target)
{
	space_destroy(target->space);
	unwinder_destroy(target->unwinder);
	map_deinit(&target->owners);
	*target = (struct target){ 0 };
}

// The descriptor stands for the memory that the process had when it was opened.
bool target_has_changed(const struct target *target)
{
	char byte = 0;
	return pread(space_mem_fd(target->space), &byte, 1, (off_t)target->dlopen) != 1;
}

// Where the loader keeps its locks differs between versions, but they are its only recursive
// mutexes, and a held one is easy to tell.
bool target_loader_is_busy(const struct target *target)
{
	uint8_t state[MAX_LOADER_STATE_BYTES];
	ssize_t size = pread(space_mem_fd(target->space), state, target->loader_state_size,
			     (off_t)target->loader_state);
	struct __pthread_mutex_s mutex; // NOLINT(bugprone-reserved-identifier): glibc's name.
	for (ssize_t at = 0; at + (ssize_t)sizeof(mutex) <= size; at += _Alignof(pthread_mutex_t)) {
		memcpy(&mutex, state + at, sizeof(mutex));
		if (mutex.__kind == PTHREAD_MUTEX_RECURSIVE && mutex.__owner > 0 && mutex.__count &&
		    (mutex.__lock == 1 || mutex.__lock == 2) && !mutex.__list.__next &&
		    !mutex.__list.__prev)
			return true;
	}
	return false;
}
