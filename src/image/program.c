#include "image/program.h"

#include "base/file.h"
#include "base/proc.h"
#include "image/symbols.h"
#include "image/viewer.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#define MAX_SCRIPT_DEPTH 5
#define SCRIPT_LINE_BYTES 256
#define BLANKS " \t\r"

// What a program is made of, as far as it matters here.
struct evidence {
	struct elf_file *file;
	bool python_uses_malloc;
};

static const struct verdict {
	const char *reason; // Follows the program's name.
	const char *remedy;
	bool takes_client;
} verdicts[] = {
	[PROGRAM_ORDINARY] = { NULL, NULL, true },
	[PROGRAM_STATIC] = { "is statically linked, so its allocations cannot be intercepted",
			     "link it dynamically (without -static) to profile its heap", false },
	[PROGRAM_PRIVILEGED] = { "is setuid, setgid or has file capabilities, so the loader will "
				 "not preload libraries into it",
				 "profile a plain copy of it, or start it and attach as root with "
				 "cairn record -p PID",
				 false },
	[PROGRAM_32_BIT] = { "is a 32-bit program, and cairn profiles the heaps of 64-bit ones",
			     "build it for x86-64 to profile its heap", false },
	[PROGRAM_OTHER_LIBC] = { "uses musl or another C library, and cairn's client needs glibc",
				 "build it against glibc to profile its heap", false },
	[PROGRAM_SANITIZED] = { "is built with a sanitizer, which replaces the allocator",
				"build it without -fsanitize to profile its heap", false },
	[PROGRAM_GO] = { "is a Go program without cgo, which never calls malloc",
			 "use Go's own heap profiler: runtime/pprof and go tool pprof", false },
	[PROGRAM_OWN_ALLOCATOR] = { "has an allocator statically linked into it, whose blocks "
				    "cannot be intercepted; resident memory is still shown, and "
				    "the "
				    "allocator's calls of mmap are in --heaps mmap",
				    "link the allocator as a shared library, or report its blocks "
				    "through cairn.h",
				    true },
	[PROGRAM_GO_WITH_CGO] = { "is a Go program: the heap shows what its C code allocates, but "
				  "not Go's objects",
				  "for those, use Go's own heap profiler: runtime/pprof", true },
	[PROGRAM_CPYTHON] = { "is CPython, which serves objects of up to 512 bytes from pools of "
			      "its own",
			      "small objects show only if you set PYTHONMALLOC=malloc", true },
};

static void conclude(struct program *ret, enum program_kind kind, const char *name)
{
	const struct verdict *verdict = &verdicts[kind];
	*ret = (struct program){
		.kind = kind,
		.takes_client = verdict->takes_client,
		.reason = verdict->reason ? xasprintf("%s %s", name, verdict->reason) : NULL,
		.remedy = verdict->remedy ? xstrdup(verdict->remedy) : NULL,
	};
}

static bool starts_with_any(const char *text, const char *const *prefixes)
{
	for (; *prefixes; prefixes++)
		if (strncmp(text, *prefixes, strlen(*prefixes)) == 0)
			return true;
	return false;
}

static bool needs_library(const struct elf_file *file, const char *const *prefixes)
{
	uint64_t names, offset;
	if (!elf_dynamic_entry(file, DT_STRTAB, 0, &names))
		return false;
	for (size_t i = 0; elf_dynamic_entry(file, DT_NEEDED, i, &offset); i++)
		if (starts_with_any(bytes_string(elf_bytes_at(file, names), offset), prefixes))
			return true;
	return false;
}

static bool table_has(struct symbol_table table, const char *const *names, bool defined)
{
	Elf64_Sym symbol;
	for (size_t i = 1; bytes_record(table.entries, i, &symbol, sizeof(symbol)); i++) {
		if ((symbol.st_shndx != SHN_UNDEF) != defined ||
		    ELF64_ST_TYPE(symbol.st_info) != STT_FUNC)
			continue;
		const char *found = bytes_string(table.names, symbol.st_name);
		for (const char *const *name = names; *name; name++)
			if (found[0] == (*name)[0] && strcmp(found, *name) == 0)
				return true;
	}
	return false;
}

static bool table_defines(struct symbol_table table, const char *const *names)
{
	return table_has(table, names, true);
}

static bool imports(const struct elf_file *file, const char *const *names)
{
	return table_has(symbol_table_dynamic(file), names, false);
}

#define LIST(...) ((const char *const[]){ __VA_ARGS__, NULL })

static bool is_sanitized(const struct elf_file *file)
{
	// UBSan alone leaves malloc as it is.
	return needs_library(file, LIST("libasan.so", "libtsan.so", "liblsan.so", "libhwasan.so",
					"libclang_rt.asan", "libclang_rt.tsan")) ||
	       table_defines(symbol_table_dynamic(file), LIST("__interceptor_malloc"));
}

// A malloc that only wraps glibc's has to reach it: by its other name, or through dlsym().
static bool forwards_malloc(const struct elf_file *file)
{
	static const char name[] = "\0malloc";
	if (imports(file, LIST("__libc_malloc")))
		return true;
	struct image_bytes constants = elf_section_bytes(file, elf_section_named(file, ".rodata"));
	return imports(file, LIST("dlsym", "dlvsym")) && constants.data &&
	       memmem(constants.data, constants.size, name, sizeof(name));
}

static bool has_own_allocator(const struct elf_file *file)
{
	// A malloc in the executable is found before any library's. The others are what jemalloc,
	// tcmalloc and mimalloc are called when they do not replace malloc, as in Rust programs.
	const char *const *entries = LIST("mallocx", "je_mallocx", "_rjem_mallocx", "tc_malloc",
					  "mi_malloc", "mi_malloc_aligned");
	return (table_defines(symbol_table_dynamic(file), LIST("malloc")) &&
		!forwards_malloc(file)) ||
	       table_defines(symbol_table_dynamic(file), entries) ||
	       table_defines(symbol_table_full(file), entries);
}

// The interpreter itself. Programs such as perf and gdb link libpython, and may never use it.
static bool is_cpython(const struct elf_file *file)
{
	return imports(file, LIST("Py_BytesMain", "Py_Main", "Py_RunMain")) ||
	       table_defines(symbol_table_dynamic(file), LIST("PyObject_Malloc"));
}

static bool is_dynamic_loader(const struct elf_file *file)
{
	return table_defines(symbol_table_dynamic(file), LIST("_dl_allocate_tls"));
}

static enum program_kind classify(const struct evidence *evidence)
{
	const struct elf_file *file = evidence->file;
	struct image_bytes loader = elf_segment_bytes(file, elf_segment_of_type(file, PT_INTERP));
	bool is_go = elf_section_named(file, ".go.buildinfo") ||
		     elf_section_named(file, ".note.go.buildid");
	if (is_go && !needs_library(file, LIST("libc.so")))
		return PROGRAM_GO;
	if (!loader.data)
		return is_dynamic_loader(file) ? PROGRAM_ORDINARY : PROGRAM_STATIC;
	if (starts_with_any(path_base_name(bytes_string(loader, 0)),
			    LIST("ld-musl", "ld64-uClibc", "linker64")))
		return PROGRAM_OTHER_LIBC;
	if (is_sanitized(file))
		return PROGRAM_SANITIZED;
	if (is_go)
		return PROGRAM_GO_WITH_CGO;
	if (is_cpython(file))
		return evidence->python_uses_malloc ? PROGRAM_ORDINARY : PROGRAM_CPYTHON;
	return has_own_allocator(file) ? PROGRAM_OWN_ALLOCATOR : PROGRAM_ORDINARY;
}

static enum program_kind classify_fd(int fd, struct evidence *evidence)
{
	unsigned char identity[EI_NIDENT];
	if (pread(fd, identity, sizeof(identity), 0) == sizeof(identity) &&
	    memcmp(identity, ELFMAG, SELFMAG) == 0 && identity[EI_CLASS] == ELFCLASS32)
		return PROGRAM_32_BIT;
	error_destroy(elf_file_open(fd, &evidence->file));
	bool is_program = evidence->file && elf_segment_of_type(evidence->file, PT_LOAD);
	enum program_kind kind = is_program ? classify(evidence) : PROGRAM_ORDINARY;
	elf_file_close(take_ptr(&evidence->file));
	return kind;
}

static bool gains_privileges(const char *path)
{
	struct stat status;
	struct statvfs mount;
	if (stat(path, &status) != 0 || prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1 ||
	    (statvfs(path, &mount) == 0 && (mount.f_flag & ST_NOSUID)))
		return false;
	mode_t setgid = S_ISGID | S_IXGRP;
	return ((status.st_mode & S_ISUID) && status.st_uid != getuid()) ||
	       ((status.st_mode & setgid) == setgid && status.st_gid != getgid()) ||
	       (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0);
}

static char *search_path(const char *command)
{
	const char *folders = getenv("PATH");
	if (strchr(command, '/'))
		return xstrdup(command);
	for (const char *at = folders ? folders : "/bin:/usr/bin";; at++) {
		int length = (int)strcspn(at, ":");
		char *path = xasprintf("%.*s%s%s", length, at, length ? "/" : "", command);
		struct stat status;
		if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0)
			return path;
		free(path);
		at += length;
		if (!*at)
			return NULL;
	}
}

static bool selects_malloc(const char *setting)
{
	return setting && strncmp(setting, "malloc", strlen("malloc")) == 0;
}

// The program that a script's first line names, or NULL if this is no script.
static char *read_interpreter(int fd, struct evidence *evidence)
{
	char line[SCRIPT_LINE_BYTES + 1] = { 0 };
	if (pread(fd, line, SCRIPT_LINE_BYTES, 0) < 3 || line[0] != '#' || line[1] != '!')
		return NULL;
	line[strcspn(line, "\n")] = '\0';
	char *rest;
	const char *word = strtok_r(line + 2, BLANKS, &rest);
	if (word && strcmp(path_base_name(word), "env") == 0) {
		while ((word = strtok_r(NULL, BLANKS, &rest)) &&
		       (word[0] == '-' || strchr(word, '=')))
			if (starts_with_any(word, LIST("PYTHONMALLOC=")))
				evidence->python_uses_malloc =
					selects_malloc(strchr(word, '=') + 1);
	}
	return word ? xstrdup(word) : NULL;
}

void program_examine_file(const char *path, struct program *ret)
{
	struct evidence evidence = { .python_uses_malloc = selects_malloc(getenv("PYTHONMALLOC")) };
	CLEANUP(drop_free) char *name = xstrdup(path);
	enum program_kind kind = PROGRAM_ORDINARY;
	for (int depth = 0; depth < MAX_SCRIPT_DEPTH; depth++) {
		CLEANUP(drop_free) char *found = search_path(name);
		if (!found)
			break;
		CLEANUP(drop_fd) int fd = viewer_open(NULL, found);
		char *interpreter = read_interpreter(fd, &evidence);
		if (!interpreter) {
			kind = gains_privileges(found) ? PROGRAM_PRIVILEGED
						       : classify_fd(fd, &evidence);
			break;
		}
		free(name);
		name = interpreter;
	}
	conclude(ret, kind, name);
}

static bool process_selects_malloc(pid_t pid)
{
	CLEANUP(buf_deinit) struct buf environment = { 0 };
	if (proc_read(pid, "environ", &environment) != 0)
		return false;
	for (size_t at = 0; at < environment.size; at += strlen(environment.data + at) + 1)
		if (starts_with_any(environment.data + at, LIST("PYTHONMALLOC=")))
			return selects_malloc(strchr(environment.data + at, '=') + 1);
	return false;
}

// A sanitizer's runtime may also have been preloaded.
static bool process_maps_sanitizer(pid_t pid)
{
	CLEANUP(buf_deinit) struct buf maps = { 0 };
	return proc_read(pid, "maps", &maps) == 0 &&
	       (strstr(maps.data, "/libasan.so") || strstr(maps.data, "/libtsan.so") ||
		strstr(maps.data, "/liblsan.so"));
}

void program_examine_process(pid_t pid, struct program *ret)
{
	struct evidence evidence = { .python_uses_malloc = process_selects_malloc(pid) };
	CLEANUP(drop_fd) int fd = proc_open(pid, "exe", O_RDONLY);
	enum program_kind kind = classify_fd(fd, &evidence);
	if (verdicts[kind].takes_client && process_maps_sanitizer(pid))
		kind = PROGRAM_SANITIZED;
	CLEANUP(drop_free) char *path = proc_read_link(pid, "exe");
	CLEANUP(drop_free) char *name = xasprintf("process %d (%s)", pid, path ? path : "unknown");
	conclude(ret, kind, name);
}

struct error *program_error(const struct program *program)
{
	if (!program->reason)
		return NULL;
	struct error *err = error_create("%s", program->reason);
	return program->remedy ? error_hint(err, "%s", program->remedy) : err;
}

void program_deinit(struct program *program)
{
	free(program->reason);
	free(program->remedy);
	*program = (struct program){ 0 };
}
