// Runs a child one instruction at a time, and unwinds a copy of its stack at each. A shadow stack,
// kept by watching its calls, says what the result must be.
#include "base/file.h"
#include "base/proc.h"
#include "base/vec.h"
#include "unwind/unwind.h"

#include <alloca.h>
#include <fcntl.h>
#include <inttypes.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <cmocka.h>

enum {
	MAX_FRAMES = 128,
	MAX_CALL_BYTES = 15,
	// The vdso starts again whenever the clock has ticked, and so may never finish.
	MAX_STEPS = 1500,
};

#define SUBJECT __attribute__((noinline, no_sanitize("address", "undefined", "thread")))
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

struct call {
	uint64_t pc;
	uint64_t slot; // It has returned once the stack pointer is above this.
};

struct child {
	pid_t pid;
	int mem_fd;
	struct space *space;
	struct unwinder *unwinder;
	struct user_regs_struct regs;
	VEC(struct call) calls;
	struct unwind_frame frames[MAX_FRAMES];
	uint64_t stack[64 * KIB / sizeof(uint64_t)];
};

static struct unwind_result unwind(struct child *child)
{
	const struct user_regs_struct *r = &child->regs;
	assert_int_equal(ptrace(PTRACE_GETREGS, child->pid, NULL, r), 0);
	ssize_t size = pread(child->mem_fd, child->stack, sizeof(child->stack), (off_t)r->rsp);
	assert_true(size > 0);
	const struct unwind_input input = {
		.regs = { { r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi, r->rbp, r->rsp, r->r8,
			    r->r9, r->r10, r->r11, r->r12, r->r13, r->r14, r->r15, r->rip },
			  (1U << REG_COUNT) - 1 },
		.stack = child->stack,
		.stack_size = (size_t)size,
	};
	return unwind_stack(child->unwinder, child->space, &input, child->frames, MAX_FRAMES);
}

// Returns the signal that stopped it.
static int await_stop(const struct child *child)
{
	int status = 0;
	assert_int_equal(waitpid(child->pid, &status, 0), child->pid);
	assert_true(WIFSTOPPED(status));
	return WSTOPSIG(status);
}

static void follow_calls(struct child *child, uint64_t old_pc, uint64_t old_sp, bool was_signalled)
{
	uint64_t sp = child->regs.rsp, top = child->stack[0];
	while (child->calls.count && VEC_LAST(&child->calls).slot < sp)
		child->calls.count--;
	if (was_signalled)
		VEC_PUSH(&child->calls, (struct call){ old_pc, old_sp - 1 });
	if (was_signalled || (sp == old_sp - sizeof(top) && top - old_pc <= MAX_CALL_BYTES &&
			      top != child->regs.rip))
		VEC_PUSH(&child->calls, (struct call){ top, sp });
}

static void check(const struct child *child, struct unwind_result result, size_t outer_count)
{
	const struct unwind_frame *leaf = &child->frames[0];
	size_t depth = child->calls.count;
	bool is_right = result.error == UNWIND_COMPLETE && result.count == depth + outer_count;
	for (size_t i = 0; is_right && i < depth; i++)
		is_right = child->frames[depth - i].pc == child->calls.items[i].pc;
	if (!is_right)
		fail_msg("%s+%#" PRIx64 ": %zu frames, not %zu; error %s", leaf->mapping->path,
			 unwind_frame_rel_pc(leaf), result.count, depth + outer_count,
			 unwind_error_name(result.error));
}

SUBJECT static void run_between_traps(void (*subject)(void))
{
	ptrace(PTRACE_TRACEME, 0, NULL, NULL);
	__asm__ volatile("int3");
	subject();
	__builtin_trap();
}

static void step_through(void (*subject)(void))
{
	CLEANUP(drop_free) struct child *child = NEW(struct child);
	child->pid = fork();
	if (!child->pid)
		run_between_traps(subject);
	assert_int_equal(await_stop(child), SIGTRAP);
	ptrace(PTRACE_SETOPTIONS, child->pid, NULL, (long)PTRACE_O_EXITKILL);
	child->mem_fd = proc_open(child->pid, "mem", O_RDONLY);
	child->space = space_create((struct space_owner){ child->pid, (uid_t)-1, (gid_t)-1 });
	assert_null(space_read_maps(child->space));
	child->unwinder = unwinder_create();
	size_t outer_count = unwind(child).count;
	for (int steps = 0, pending = 0; steps < MAX_STEPS && pending != SIGILL; steps++) {
		uint64_t pc = child->regs.rip, sp = child->regs.rsp;
		assert_int_equal(ptrace(PTRACE_SINGLESTEP, child->pid, NULL, (long)pending), 0);
		int stop = await_stop(child);
		struct unwind_result result = unwind(child);
		follow_calls(child, pc, sp, pending);
		check(child, result, outer_count);
		pending = stop == SIGTRAP ? 0 : stop;
	}
	kill(child->pid, SIGKILL);
	waitpid(child->pid, NULL, 0);
	unwinder_destroy(child->unwinder);
	space_destroy(child->space);
	VEC_FREE(&child->calls);
	close(child->mem_fd);
}

SUBJECT static void save_registers(void)
{
	__asm__ volatile("" ::: "rbx", "r12", "r13", "r14", "r15");
}

SUBJECT static void realign_stack(void)
{
	_Alignas(64) volatile size_t size = 24;
	KEEP(alloca(size));
	save_registers();
	KEEP(&size);
}

// Its own frame is found by the frame pointer, which the callee must therefore give back right.
SUBJECT static void call_realigned(void)
{
	volatile size_t size = 8;
	KEEP(alloca(size));
	realign_stack();
	KEEP(0);
}

SUBJECT static void call_through_stubs(void)
{
	KEEP(getppid());
	KEEP(a64l("cairn"));
}

SUBJECT static void read_the_clock(void)
{
	struct timespec now;
	KEEP(timespec_get(&now, TIME_UTC));
}

SUBJECT static void on_signal(int number)
{
	realign_stack();
	KEEP(number);
}

SUBJECT static void take_a_signal(void)
{
	KEEP(syscall(SYS_kill, getpid(), SIGUSR1));
}

// Nothing describes these two.
void undescribed_caller(void);
__asm__(".pushsection .text\n"
	".type undescribed_leaf, @function\n"
	"undescribed_leaf: nop; nop; ret\n"
	".size undescribed_leaf, . - undescribed_leaf\n"
	".type undescribed_caller, @function\n"
	"undescribed_caller: push %rbp; mov %rsp, %rbp; sub $32, %rsp\n"
	"call undescribed_leaf; leave; ret\n"
	".size undescribed_caller, . - undescribed_caller\n"
	".popsection");

static void test_prologues_and_epilogues(void **state)
{
	(void)state;
	step_through(call_realigned);
}

static void test_stubs(void **state)
{
	(void)state;
	step_through(call_through_stubs);
}

static void test_vdso(void **state)
{
	(void)state;
	step_through(read_the_clock);
}

static void test_signal_handler(void **state)
{
	(void)state;
	// Past the sanitizers, which would wrap the handler.
	extern int __sigaction(int, const struct sigaction *, struct sigaction *); // NOLINT
	assert_int_equal(__sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_signal }, NULL),
			 0);
	step_through(take_a_signal);
}

static void test_code_without_call_frame_information(void **state)
{
	(void)state;
	step_through(undescribed_caller);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_prologues_and_epilogues),
		cmocka_unit_test(test_stubs),
		cmocka_unit_test(test_vdso),
		cmocka_unit_test(test_signal_handler),
		cmocka_unit_test(test_code_without_call_frame_information),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
