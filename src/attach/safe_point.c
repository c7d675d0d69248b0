#include "attach/safe_point.h"

#include "arch/code.h"
#include "attach/blocking_calls.h"
#include "image/image.h"

#include <fnmatch.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>

enum {
	MAX_FRAMES = 256,
	// A step takes some microseconds, which only a process that runs would notice.
	MAX_STEPS_IF_STOPPED = 20000,
	MAX_STEPS_IF_RUNNING = 400,
};

struct stack {
	struct unwind_frame frames[MAX_FRAMES];
	size_t count;
	size_t depth_in_libc; // Of the innermost frames.
	bool is_complete, is_waiting;
};

const char *hazard_text(enum hazard hazard)
{
	static const char *const texts[] = {
		[HAZARD_NONE] = "handling signals or ending",
		[HAZARD_ALLOCATOR] = "inside the allocator",
		[HAZARD_LOADER] = "loading or unloading a library",
		[HAZARD_LIBC] = "inside libc, where they may hold its locks",
		[HAZARD_SIGNAL_HANDLER] =
			"in a signal handler that may have interrupted libc or the allocator",
		[HAZARD_NOT_WAITING] =
			"running, and this program can only be entered while one waits",
		[HAZARD_SYSTEM_CALL] = "in a system call that a stop could cut short",
		[HAZARD_NO_STACK] = "at the end of their stacks",
	};
	return texts[hazard];
}

// Without leading underscores and "libc_", since a function has several names. NULL if it has none.
static const char *name_of(const struct unwind_frame *frame)
{
	struct image_symbol symbol;
	if (!image_symbol_at(frame->mapping->image, unwind_frame_rel_pc(frame), &symbol))
		return NULL;
	const char *name = symbol.name + strspn(symbol.name, "_");
	return strncmp(name, "libc_", 5) ? name : name + 5;
}

static bool is_syscall(const struct unwind_frame *frame)
{
	const char *name = name_of(frame);
	return name && !strcmp(name, "syscall");
}

// libc's functions that hold a lock which loading the client needs, even while they wait or call
// back into the program.
static enum hazard hazard_of_libc_function(const char *name)
{
	static const struct {
		const char *pattern;
		enum hazard hazard;
	} functions[] = {
		{ "*alloc", HAZARD_ALLOCATOR },	    { "mall*", HAZARD_ALLOCATOR },
		{ "*memalign", HAZARD_ALLOCATOR },  { "*free", HAZARD_ALLOCATOR },
		{ "dl*", HAZARD_LOADER },	    { "*[Ff]ork", HAZARD_LIBC },
		{ "*exit", HAZARD_LIBC },	    { "abort", HAZARD_LIBC },
		{ "pthread_create*", HAZARD_LIBC }, { "set*[ug]id", HAZARD_LIBC },
		{ "setgroups", HAZARD_LIBC },	    { "clone*", HAZARD_LIBC },
	};
	for (size_t i = 0; name && i < ARRAY_SIZE(functions); i++) {
		if (!fnmatch(functions[i].pattern, name, 0))
			return functions[i].hazard;
	}
	return HAZARD_NONE;
}

static bool matches_any(const char *name, const char *const *patterns, size_t count)
{
	for (size_t i = 0; name && i < count; i++) {
		if (!fnmatch(patterns[i], name, 0))
			return true;
	}
	return false;
}

// libc's functions in which a program waits for signals, or lets them in.
static bool only_waits(const char *name)
{
	static const char *const patterns[] = {
		"*select", "*poll*", "*sleep", "pause",	 "sig*",  "pthread_sigmask", "wait*",
		"accept*", "read",   "recv*",  "*kill*", "raise", "gsignal",
	};
	return matches_any(name, patterns, ARRAY_SIZE(patterns));
}

// libc's functions in which a program may spend nearly all its time, and that take no lock which
// loading the client needs. If they allocate, that shows as a frame of its own.
static bool only_computes(const char *name)
{
	static const char *const patterns[] = {
		"s*printf*", "vs*printf*", "*sscanf", "str*",	 "wcs*",       "mb*",
		"memmem",    "qsort*",	   "bsearch", "regexec", "re_search*", "fnmatch",
		"*rand*",    "*time",	   "*time_r", "iconv",
	};
	return matches_any(name, patterns, ARRAY_SIZE(patterns));
}

static bool is_signal_frame(const struct unwind_frame *frame)
{
	struct code_window code = { 0 };
	struct image_bytes bytes = { 0 };
	if (frame->mapping && frame->mapping->image)
		bytes = image_bytes_at(frame->mapping->image, frame->pc - frame->mapping->bias);
	if (bytes.data)
		memcpy(code.after, bytes.data, MIN(bytes.size, sizeof(code.after)));
	return code_is_in_signal_return(&code);
}

static bool is_allocator_function(const struct unwind_frame *frame)
{
	return frame->mapping && frame->mapping->image &&
	       hazard_of_libc_function(name_of(frame)) == HAZARD_ALLOCATOR;
}

// The first frame from `at` outwards that is neither libc's nor the vDSO's.
static size_t skip_libc(struct target *target, const struct stack *stack, size_t at)
{
	for (; at < stack->count; at++) {
		const struct mapping *mapping = stack->frames[at].mapping;
		bool is_vdso = mapping && mapping->image && mapping->kind == MAPPING_VDSO;
		if (!is_vdso && target_owner_of(target, mapping) != CODE_OF_LIBC)
			break;
	}
	return at;
}

// A handler is as safe as what it has interrupted. Some processes never leave one: PostgreSQL forks
// its helpers there.
static bool is_safe_under_handler(struct target *target, const struct stack *stack, size_t at)
{
	size_t caller = skip_libc(target, stack, at + 1);
	if (at < stack->depth_in_libc || caller == stack->count ||
	    target_owner_of(target, stack->frames[caller].mapping) != CODE_OF_PROGRAM)
		return false;
	if (caller == at + 1)
		return !target->needs_waiting_thread;
	const char *entry = name_of(&stack->frames[caller - 1]);
	return only_computes(entry) || only_waits(entry);
}

static enum hazard hazard_of_frame(struct target *target, const struct stack *stack, size_t at)
{
	const struct unwind_frame *frame = &stack->frames[at];
	if (is_signal_frame(frame))
		return is_safe_under_handler(target, stack, at) ? HAZARD_NONE
								: HAZARD_SIGNAL_HANDLER;
	switch (target_owner_of(target, frame->mapping)) {
	case CODE_OF_LIBC:
		// The outermost frame of a thread is clone.
		if (at && stack->is_complete && at == stack->count - 1)
			return HAZARD_NONE;
		return hazard_of_libc_function(name_of(frame));
	case CODE_OF_LOADER:
		return HAZARD_LOADER;
	case CODE_OF_ALLOCATOR:
		return HAZARD_ALLOCATOR;
	case CODE_OF_CLIENT:
		// Around a call that waits, or a thread that it has started, it does nothing.
		if (at > stack->depth_in_libc || (stack->is_waiting && (at || is_syscall(frame))))
			return HAZARD_NONE;
		return HAZARD_ALLOCATOR;
	default:
		return target->needs_waiting_thread && is_allocator_function(frame)
			       ? HAZARD_ALLOCATOR
			       : HAZARD_NONE;
	}
}

// libc waits for its own locks as pthread_mutex_lock() does, and may hold others meanwhile.
static bool may_wait_for_libc_lock(const struct system_call *call, const char *entry)
{
	return call->number == SYS_futex && (call->arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT &&
	       !(entry && (!strcmp(entry, "syscall") || strstr(entry, "mutex")));
}

// A function with no frame makes no calls, and so takes no lock: memcpy and its kin.
static bool has_no_frame(const struct tracee *tracee, const struct stack *stack)
{
	uint64_t sp = user_regs_for_unwinding(&tracee->own.regs).value[REG_SP], top = 0;
	return !tracee_read(tracee, sp, &top, sizeof(top)) && top == stack->frames[1].pc;
}

// Most of libc's functions have no name in the file, so its innermost frames are safe only where
// it is plain what they do.
static bool is_safe_in_libc(const struct tracee *tracee, const struct stack *stack)
{
	size_t depth = stack->depth_in_libc;
	if (depth == stack->count && !stack->is_complete)
		return false;
	struct system_call call = user_regs_system_call(&tracee->own.regs);
	const char *entry = name_of(&stack->frames[depth - 1]);
	if (system_call_restarts(&call))
		return !may_wait_for_libc_lock(&call, entry);
	if (call.number < 0 && only_computes(entry))
		return true;
	if (call.number >= 0 || stack->frames[0].mapping->kind == MAPPING_VDSO)
		return entry && (depth <= 2 || blocking_call_may_repeat(&call));
	return depth == 1 && stack->count > 1 && has_no_frame(tracee, stack);
}

static bool waits_for_mutex(const struct stack *stack)
{
	const char *entry = name_of(&stack->frames[stack->depth_in_libc - 1]);
	return !entry || strstr(entry, "mutex");
}

static enum hazard find_hazard(struct target *target, const struct tracee *tracee)
{
	struct system_call call = user_regs_system_call(&tracee->own.regs);
	if (target->needs_waiting_thread && !system_call_restarts(&call))
		return HAZARD_NOT_WAITING;
	struct stack stack;
	struct unwind_input input = { .regs = user_regs_for_unwinding(&tracee->own.regs) };
	struct unwind_result result =
		unwind_stack(target->unwinder, target->space, &input, stack.frames, MAX_FRAMES);
	stack.count = result.count;
	stack.is_complete = result.error == UNWIND_COMPLETE;
	stack.is_waiting = system_call_restarts(&call);
	size_t depth = stack.depth_in_libc = skip_libc(target, &stack, 0);
	for (size_t at = 0; at < stack.count; at++) {
		enum hazard hazard = hazard_of_frame(target, &stack, at);
		if (hazard != HAZARD_NONE)
			return hazard;
	}
	// A contended lock may be that of the executable's allocator, which may hold others.
	if (target->needs_waiting_thread && call.number == SYS_futex && depth &&
	    waits_for_mutex(&stack))
		return HAZARD_NOT_WAITING;
	// Go makes its own system calls, most of them on a goroutine's small stack.
	if (target->needs_waiting_thread && !depth && call.number != SYS_futex)
		return HAZARD_NOT_WAITING;
	return !depth || is_safe_in_libc(tracee, &stack) ? HAZARD_NONE : HAZARD_LIBC;
}

// Returns whether the thread has come out into the program's code.
static bool step_out(struct target *target, struct tracee *tracee)
{
	struct system_call call = user_regs_system_call(&tracee->own.regs);
	int max_steps = tracee->is_stopped_by_signal ? MAX_STEPS_IF_STOPPED : MAX_STEPS_IF_RUNNING;
	for (int steps = 0; steps < max_steps && !system_call_restarts(&call); steps++) {
		uint64_t pc = user_regs_for_unwinding(&tracee->own.regs).value[REG_PC];
		if (target_owner_at(target, pc) == CODE_OF_PROGRAM)
			return steps > 0;
		uint8_t next[2];
		if (tracee_read(tracee, pc, next, sizeof(next)) || code_is_system_call(next) ||
		    tracee_step(tracee))
			break;
	}
	return false;
}

enum hazard safe_point_reach(struct target *target, struct tracee *tracee, bool is_last_resort)
{
	enum hazard hazard = find_hazard(target, tracee);
	bool may_step =
		hazard == HAZARD_ALLOCATOR || hazard == HAZARD_LIBC || hazard == HAZARD_LOADER;
	if (may_step && (is_last_resort || tracee->is_stopped_by_signal) &&
	    step_out(target, tracee))
		return find_hazard(target, tracee);
	return hazard;
}
