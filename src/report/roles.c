#include "report/roles.h"

#include "base/file.h"
#include "base/text.h"
#include "report/names.h"

// How many unnamed frames may lie between an allocator's entry point and its call of malloc().
#define MAX_UNNAMED_IN_ALLOCATOR 3

// A pattern that ends in '*' matches any ending. Names are listed, never guessed from how they
// sound: a program's own "leak_malloc" must keep the blame.
static const char *const allocators[] = {
	// C libraries and their replacements.
	"malloc",
	"calloc",
	"realloc",
	"reallocarray",
	"memalign",
	"posix_memalign",
	"aligned_alloc",
	"valloc",
	"pvalloc",
	"mmap",
	"mmap64",
	"mremap",
	"strdup",
	"strndup",
	"__libc_malloc",
	"__libc_calloc",
	"__libc_realloc",
	"__libc_memalign",
	"__GI___libc_malloc",
	"mallocx",
	"rallocx",
	"je_*",
	"_rjem_*",
	"tc_malloc*",
	"tc_calloc",
	"tc_realloc",
	"tc_new*",
	"tc_memalign",
	"mi_malloc*",
	"mi_calloc*",
	"mi_zalloc*",
	"mi_realloc*",
	"mi_new*",
	"AHeapProfile_report*",
	"cairn_heap_*",
	// C++ and Rust.
	"operator new*",
	"__cxa_allocate_exception",
	"__rust_alloc*",
	"__rust_realloc",
	"__rdl_*",
	"__rg_*",
	"__rustc::*",
	"alloc::alloc::*",
	"alloc::raw_vec::*",
	// Wrappers that many programs share.
	"xmalloc",
	"xcalloc",
	"xzalloc",
	"xrealloc",
	"xreallocarray",
	"xnmalloc",
	"xnrealloc",
	"x2realloc",
	"x2nrealloc",
	"xpalloc",
	"ximalloc",
	"xstrdup",
	"xstrndup",
	"xmemdup",
	"xmallocz",
	"sh_xmalloc",
	"sh_xrealloc",
	"xicalloc",
	"xirealloc",
	"xcharalloc",
	"_obstack_newchunk",
	"_obstack_begin*",
	"ggc_internal_alloc",
	"ggc_internal_cleared_alloc",
	"ggc_realloc",
	"llvm::allocate_buffer",
	"llvm::safe_*",
	"llvm::SmallVectorBase<*",
	"llvm::BumpPtrAllocatorImpl<*",
	"apr_palloc",
	"apr_pcalloc",
	"talloc_named_const",
	"_talloc_*",
	"g_malloc*",
	"g_try_malloc*",
	"g_realloc*",
	"g_slice_alloc*",
	"g_strdup",
	"g_strndup",
	"g_memdup*",
	"CRYPTO_malloc",
	"CRYPTO_zalloc",
	"CRYPTO_realloc",
	"av_malloc*",
	"av_realloc*",
	"av_calloc",
	"uv__malloc",
	"uv__calloc",
	"uv__realloc",
	// Interpreters and servers.
	"PyMem_*",
	"_PyMem_*",
	"PyObject_Malloc",
	"PyObject_Calloc",
	"PyObject_Realloc",
	"_PyObject_Malloc",
	"_PyObject_Calloc",
	"_PyObject_Realloc",
	"_PyObject_ArenaMmap",
	"_PyObject_New*",
	"_PyObject_GC_New*",
	"_PyObject_GC_Resize",
	"_PyType_AllocNoTrack",
	"PyType_GenericAlloc",
	"gc_alloc",
	"pymalloc_*",
	"os::malloc",
	"os::realloc",
	"AllocateHeap",
	"ruby_xmalloc*",
	"ruby_xcalloc*",
	"ruby_xrealloc*",
	"objspace_xmalloc*",
	"Perl_safesys*",
	"sqlite3Malloc*",
	"sqlite3MemMalloc",
	"sqlite3MemRealloc",
	"sqlite3Realloc",
	"sqlite3DbMalloc*",
	"sqlite3DbRealloc*",
	"sqlite3_malloc*",
	"sqlite3_realloc*",
	"zmalloc",
	"zmalloc_usable",
	"zstrdup",
	"sdsnew*",
	"_sdsnewlen",
	"sdsdup",
	"sdsMakeRoomFor*",
	"_sdsMakeRoomFor",
	"zcalloc*",
	"zrealloc*",
	"ztrymalloc*",
	"ztrycalloc*",
	"ztryrealloc*",
	"ngx_alloc",
	"ngx_calloc",
	"ngx_memalign",
	"ngx_palloc*",
	"ngx_pnalloc",
	"ngx_pcalloc",
	"palloc",
	"palloc0",
	"palloc_extended",
	"repalloc",
	"AllocSetAlloc*",
	"AllocSetRealloc",
	"MemoryContextAlloc*",
	"pg_malloc*",
};

static const char *const cxx_libraries[] = {
	"std::*",  "__gnu_cxx::*",	  "__cxxabiv1::*",	 "operator delete*",
	"absl::*", "boost::container::*", "boost::unordered::*",
};
static const char *const rust_libraries[] = { "alloc::*", "core::*", "hashbrown::*", "std::*",
					      "__rust_dealloc" };

static const char *const runtime_libraries[] = {
	"libc.so*",	 "libc-2.*",	  "ld-linux*",	  "ld-2.*",	   "libm.so*",
	"libpthread*",	 "libstdc++.so*", "libc++.so*",	  "libc++abi.so*", "libgcc_s.so*",
	"libstd-*",	 "libjemalloc*",  "libtcmalloc*", "libmimalloc*",  "heapprofd_*",
	"libheapprofd*", "[vdso]",
};

// Parts of the names under which the C library defines what the client hooks.
static const char *const hooked_words[] = {
	"alloc", "memalign", "free",  "delete", "mmap",	 "munmap", "mremap", "exec",
	"spawn", "fork",     "clone", "system", "popen", "exit",   "dlopen", "dlclose",
};

static bool matches_any(const char *text, size_t size, const char *const *patterns, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (*patterns[i] != *text)
			continue;
		size_t length = strlen(patterns[i]);
		bool is_prefix = patterns[i][length - 1] == '*';
		length -= is_prefix;
		if ((is_prefix ? size >= length : size == length) &&
		    !memcmp(text, patterns[i], length))
			return true;
	}
	return false;
}

#define MATCHES(text, size, patterns) matches_any(text, size, patterns, ARRAY_SIZE(patterns))

// In "<Type as Trait>::method" the type's crate owns the code, unless the type is generic or
// built in; then the trait's does.
static bool is_rust_library(const char *name)
{
	const char *type = name + (*name == '<');
	const char *trait = *name == '<' ? strstr(name, " as ") : NULL;
	if (trait && !memchr(type, ':', trait - type))
		type = trait + strlen(" as ");
	type += strspn(type, "&*[");
	type += text_starts_with(type, "mut ") ? strlen("mut ") : 0;
	return MATCHES(type, strlen(type), rust_libraries);
}

enum function_role role_of_function(const char *name)
{
	struct name_parts parts = name_split(name);
	const char *qualified = name + parts.start;
	size_t size = parts.end - parts.start;
	if (MATCHES(qualified, size, allocators))
		return ROLE_ALLOCATOR;
	if (text_ends_with(name, "@plt"))
		return ROLE_LIBRARY;
	bool has_parameters = name[parts.end] == '(';
	if (MATCHES(qualified, size, cxx_libraries) || (!has_parameters && is_rust_library(name)))
		return ROLE_LIBRARY;
	return ROLE_PROGRAM;
}

bool role_is_runtime_source(const char *path)
{
	return strstr(path, "/include/c++/") || strstr(path, "/bits/string_fortified.h") ||
	       strstr(path, "/bits/stdio2.h") || text_starts_with(path, "/rust/deps/") ||
	       text_starts_with(path, "/rustc/") || strstr(path, "/rustlib/src/") ||
	       text_starts_with(path, "/usr/src/rustc-");
}

bool role_is_runtime_library(const char *path)
{
	const char *name = path_base_name(path);
	return MATCHES(name, strlen(name), runtime_libraries);
}

bool role_is_forwarded(const struct profile *profile, const struct profile_frame *frame)
{
	const struct profile_function *function = &profile->functions.items[frame->function];
	const char *library = profile->mappings.items[frame->mapping].path;
	if (function->role == ROLE_KERNEL || function->role == ROLE_PROFILER || *library == '[')
		return false;
	if (!frame->in_runtime || function->role == ROLE_ALLOCATOR)
		return true;
	for (size_t i = 0; i < ARRAY_SIZE(hooked_words); i++) {
		if (strstr(function->name, hooked_words[i]))
			return true;
	}
	return false;
}

static bool is_allocators_insides(const struct profile *profile, uint32_t stack)
{
	uint32_t mapping = stack_frame(profile, stack)->mapping;
	for (int step = 0; step <= MAX_UNNAMED_IN_ALLOCATOR && stack; step++) {
		const struct profile_function *function = stack_function(profile, stack);
		if (function->named || stack_frame(profile, stack)->mapping != mapping)
			return function->role == ROLE_ALLOCATOR &&
			       stack_frame(profile, stack)->mapping == mapping;
		stack = profile->stacks.items[stack].parent;
	}
	return false;
}

void roles_assign_blame(struct profile *profile)
{
	// With nothing but the runtime on a stack, its innermost function is the best answer.
	struct candidates {
		uint32_t own, fallback;
	};
	CLEANUP(drop_free) struct candidates *all = xcalloc(profile->stacks.count, sizeof(*all));
	for (uint32_t i = 1; i < profile->stacks.count; i++) {
		struct profile_stack *stack = &profile->stacks.items[i];
		const struct profile_function *function = stack_function(profile, i);
		struct candidates *found = &all[i];
		// What lies outside these is start-up code, even where it has no name.
		if (function->role != ROLE_MARKER && strcmp(function->name, "_start") != 0 &&
		    strcmp(function->name, "__libc_start_main") != 0) {
			*found = all[stack->parent];
			bool is_own = function->role == ROLE_PROGRAM &&
				      !stack_frame(profile, i)->in_runtime &&
				      !is_allocators_insides(profile, i);
			if (is_own || function->role == ROLE_PROFILER)
				found->own = i;
			else if (function->role != ROLE_ALLOCATOR)
				found->fallback = i;
		}
		stack->blamed = found->own ? found->own : found->fallback ? found->fallback : i;
	}
}
