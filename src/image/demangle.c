#include "image/demangle.h"

#include "base/alloc.h"

#include <ctype.h>
#include <setjmp.h>
#include <string.h>

// libiberty declares another function of this name, which is not used.
#define xmemdup libiberty_xmemdup
#include <libiberty/demangle.h>
#undef xmemdup

// libiberty takes stack in proportion to a name's length, and back-references can make the result
// exponentially longer than the name.
#define MAX_MANGLED_BYTES 4096
#define MAX_DEMANGLED_BYTES (32 * KIB)

struct output {
	char text[MAX_DEMANGLED_BYTES];
	size_t length;
	jmp_buf too_long;
};

typedef int demangler(const char *name, int options, demangle_callbackref emit, void *context);

static void emit(const char *text, size_t length, void *context)
{
	struct output *output = context;
	// The callback demanglers keep their state on the stack, so leaving them loses nothing.
	if (length > sizeof(output->text) - output->length)
		longjmp(output->too_long, 1);
	memcpy(output->text + output->length, text, length);
	output->length += length;
}

static char *run_demangler(demangler *run, const char *name, int options)
{
	struct output output;
	output.length = 0;
	if (setjmp(output.too_long) != 0 || !run(name, options, emit, &output) || !output.length)
		return NULL;
	return xstrndup(output.text, output.length);
}

// Whether text, which follows a dot, starts with a word that compilers give to copies and parts.
static bool is_clone_word(const char *text)
{
	static const char *const words[] = {
		"cold", "isra",	      "constprop", "part",	  "lto_priv",
		"llvm", "localalias", "__uniq",	   "specialized", "clone",
	};
	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		size_t length = strlen(words[i]);
		if (strncmp(text, words[i], length) != 0)
			continue;
		// Only "cold" and "localalias" stand alone; Go has names such as maps.clone.
		bool numbered = text[length] == '.' && isxdigit((unsigned char)text[length + 1]);
		bool alone = strcmp(text, "cold") == 0 || strcmp(text, "localalias") == 0;
		return numbered || alone;
	}
	return false;
}

static void drop_clone_suffix(char *name)
{
	for (char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.')) {
		if (dot != name && is_clone_word(dot + 1)) {
			*dot = '\0';
			return;
		}
	}
}

static char *demangle_bare(const char *name)
{
	if (name[0] != '_' || (name[1] != 'Z' && name[1] != 'R') ||
	    strlen(name) > MAX_MANGLED_BYTES)
		return NULL;
	// Rust's older scheme is also valid C++, so Rust goes first.
	char *text = run_demangler(rust_demangle_callback, name, DMGL_NO_OPTS);
	if (text)
		return text;
	return run_demangler(cplus_demangle_v3_callback, name,
			     DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP);
}

char *demangle(const char *symbol)
{
	// Names from just-in-time compilers are free text, in which '@' and '.' mean other things.
	if (strpbrk(symbol, " /"))
		return xstrdup(symbol);
	size_t length = symbol[0] ? 1 + strcspn(symbol + 1, "@") : 0;
	CLEANUP(drop_free) char *bare = xstrndup(symbol, length);
	drop_clone_suffix(bare);
	CLEANUP(drop_free) char *text = demangle_bare(bare);
	bool is_stub = strcmp(symbol + length, "@plt") == 0;
	return xasprintf("%s%s", text ? text : bare, is_stub ? "@plt" : "");
}
