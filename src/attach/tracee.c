#include "attach/tracee.h"

#include "attach/blocking_calls.h"
#include "base/clock.h"
#include "wire/attach.h"

#include <errno.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

// Longer than the client waits for a welcome.
#define PATIENCE_NS (20 * NS_PER_S)
// The kernel would reset the handler of a fault that is blocked.
#define FAULTS                                                                                \
	(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) | \
	 SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS))

enum {
	// glibc's setuid() waits for every thread to handle this, holding a lock that dlopen()
	// needs.
	SIGNAL_SETXID = 33,
	MAX_STEPS = 100000,
	STACK_FOR_SMALL_CALLS = 256,
};

enum stop {
	STOP_INTERRUPTED,
	STOP_SYSTEM_CALL,
	STOP_SIGNAL,
};

static int request(const struct tracee *tracee, long what, uintptr_t address, uintptr_t data)
{
	return syscall(SYS_ptrace, what, (long)tracee->tid, address, data) < 0 ? errno : 0;
}

static int get_regs(const struct tracee *tracee, struct user_regs_struct *regs)
{
	return request(tracee, PTRACE_GETREGS, 0, (uintptr_t)regs);
}

static int set_regs(const struct tracee *tracee, const struct user_regs_struct *regs)
{
	return request(tracee, PTRACE_SETREGS, 0, (uintptr_t)regs);
}

static int block_signals(const struct tracee *tracee, uint64_t mask)
{
	return request(tracee, PTRACE_SETSIGMASK, sizeof(mask), (uintptr_t)&mask);
}

static int await_stop(struct tracee *tracee, enum stop *stop)
{
	uint64_t deadline = monotonic_ns() + PATIENCE_NS;
	int status = 0;
	while (waitpid(tracee->tid, &status, __WALL) < 0) {
		if (errno != EINTR)
			return ESRCH;
		if (monotonic_ns() > deadline)
			return ETIMEDOUT;
	}
	if (!WIFSTOPPED(status))
		return ESRCH;
	int signal = WSTOPSIG(status);
	if (status >> 16 == PTRACE_EVENT_STOP) {
		tracee->is_stopped_by_signal = signal != SIGTRAP;
		*stop = STOP_INTERRUPTED;
	} else if (signal == (SIGTRAP | 0x80)) {
		*stop = STOP_SYSTEM_CALL;
	} else {
		tracee->signal_to_pass = signal;
		*stop = STOP_SIGNAL;
	}
	return 0;
}

static int resume(struct tracee *tracee, long how, enum stop *stop)
{
	int errnum = request(tracee, how, 0, (uintptr_t)tracee->signal_to_pass);
	tracee->signal_to_pass = 0;
	return errnum ? errnum : await_stop(tracee, stop);
}

// Whether the thread's own instruction raised the signal at which it has stopped.
static bool has_faulted(const struct tracee *tracee)
{
	siginfo_t info;
	return tracee->signal_to_pass && (FAULTS & SIGNAL_BIT(tracee->signal_to_pass)) &&
	       !request(tracee, PTRACE_GETSIGINFO, 0, (uintptr_t)&info) && info.si_code > 0;
}

// Some calls fail with EINTR for no more than a stop. The kernel can be asked to restart them, and
// still gives EINTR if a handler runs.
static int undo_interruption(struct tracee *tracee)
{
	struct system_call call = user_regs_system_call(&tracee->own.regs);
	bool failed = call.result == -EINTR && blocking_call_may_repeat(&call);
	bool is_forbidden = call.number >= 0 && call.result == RESTART_WITH_SAVED_STATE &&
			    !tracee->may_restart_with_state;
	if (!failed && !is_forbidden)
		return 0;
	call.result = RESTART_IF_NO_HANDLER;
	struct user_regs_struct regs = tracee->own.regs;
	user_regs_set_system_call(&regs, &call);
	if (failed)
		tracee->own.regs = regs;
	return set_regs(tracee, &regs);
}

int tracee_seize(struct tracee *tracee, pid_t tid, bool may_restart_with_state)
{
	*tracee = (struct tracee){ .tid = tid, .may_restart_with_state = may_restart_with_state };
	int errnum = request(tracee, PTRACE_SEIZE, 0, PTRACE_O_TRACESYSGOOD);
	if (errnum)
		return errnum;
	request(tracee, PTRACE_INTERRUPT, 0, 0);
	enum stop stop = STOP_INTERRUPTED;
	errnum = await_stop(tracee, &stop);
	errnum = errnum ? errnum : get_regs(tracee, &tracee->own.regs);
	tracee->has_regs = !errnum;
	errnum = errnum ? errnum : undo_interruption(tracee);
	if (!errnum && stop == STOP_INTERRUPTED)
		return 0;
	// It is about to handle a signal, so where it is now says nothing.
	tracee_release(tracee);
	return errnum ? errnum : EAGAIN;
}

// The kernel restarts a system call only on its way out of the signal path, so stop there.
static void restore(struct tracee *tracee)
{
	enum stop stop = STOP_SIGNAL;
	while (stop != STOP_INTERRUPTED) {
		if (request(tracee, PTRACE_INTERRUPT, 0, 0) || resume(tracee, PTRACE_CONT, &stop))
			return;
	}
	// The registers go last: until then the thread can still go back through its frame.
	struct iovec vectors = { tracee->own.vectors, tracee->own.vector_size };
	if (request(tracee, PTRACE_SETREGSET, (uintptr_t)tracee->own.vector_set,
		    (uintptr_t)&vectors))
		return;
	block_signals(tracee, tracee->own.blocked_signals);
	set_regs(tracee, &tracee->own.regs);
}

void tracee_release(struct tracee *tracee)
{
	if (tracee->is_borrowed && !tracee->is_lost)
		restore(tracee);
	else if (!tracee->is_borrowed && tracee->may_restart_with_state && tracee->has_regs)
		set_regs(tracee, &tracee->own.regs);
	// A thread that was killed meanwhile cannot go until its tracer has waited for it.
	if (request(tracee, PTRACE_DETACH, 0, (uintptr_t)tracee->signal_to_pass))
		waitpid(tracee->tid, NULL, __WALL | WNOHANG);
}

static int transfer(const struct tracee *tracee, long how, uint64_t address, const void *bytes,
		    size_t size)
{
	// NOLINTNEXTLINE(performance-no-int-to-ptr)
	struct iovec here = { (void *)bytes, size }, there = { (void *)address, size };
	long moved = syscall(how, (long)tracee->tid, &here, 1L, &there, 1L, 0L);
	return moved < 0 ? errno : (size_t)moved < size ? EFAULT : 0;
}

int tracee_read(const struct tracee *tracee, uint64_t address, void *bytes, size_t size)
{
	return transfer(tracee, SYS_process_vm_readv, address, bytes, size);
}

// Unlike /proc/PID/mem, this does not write through a guard page.
int tracee_write(const struct tracee *tracee, uint64_t address, const void *bytes, size_t size)
{
	return transfer(tracee, SYS_process_vm_writev, address, bytes, size);
}

static int step(struct tracee *tracee, struct user_regs_struct *regs)
{
	enum stop stop = STOP_INTERRUPTED;
	int errnum = resume(tracee, PTRACE_SINGLESTEP, &stop);
	if (errnum)
		return errnum;
	if (tracee->signal_to_pass == SIGTRAP && has_faulted(tracee))
		tracee->signal_to_pass = 0;
	return get_regs(tracee, regs);
}

int tracee_step(struct tracee *tracee)
{
	// A signal that waits for the process to go on must not be delivered now.
	uint64_t blocked = 0;
	int errnum = request(tracee, PTRACE_GETSIGMASK, sizeof(blocked), (uintptr_t)&blocked);
	errnum = errnum ? errnum : block_signals(tracee, ~FAULTS);
	if (errnum)
		return errnum;
	errnum = step(tracee, &tracee->own.regs);
	block_signals(tracee, blocked);
	return errnum ? errnum : tracee->signal_to_pass ? EAGAIN : 0;
}

static int save_vectors(struct tracee *tracee)
{
	int errnum = 0;
	for (size_t i = 0; i < ARRAY_SIZE(vector_register_sets); i++) {
		struct iovec vectors = { tracee->own.vectors, sizeof(tracee->own.vectors) };
		tracee->own.vector_set = vector_register_sets[i];
		errnum = request(tracee, PTRACE_GETREGSET, (uintptr_t)tracee->own.vector_set,
				 (uintptr_t)&vectors);
		tracee->own.vector_size = vectors.iov_len;
		if (errnum != ENODEV)
			break;
	}
	return errnum;
}

static uint64_t frame_below(uint64_t top)
{
	return ((top - RETURN_FRAME_BYTES) & -(uint64_t)RETURN_FRAME_ALIGNMENT) - sizeof(uint64_t);
}

static int write_frame(const struct tracee *tracee, uint64_t address)
{
	uint8_t frame[RETURN_FRAME_BYTES];
	return_frame_build(frame, &tracee->own, tracee->trampoline, tracee->vectors_address);
	return tracee_write(tracee, address, frame, sizeof(frame));
}

int tracee_prepare(struct tracee *tracee, uint64_t trampoline, uint64_t spare_signals)
{
	struct thread_snapshot *own = &tracee->own;
	int errnum = request(tracee, PTRACE_GETSIGMASK, sizeof(own->blocked_signals),
			     (uintptr_t)&own->blocked_signals);
	errnum = errnum ? errnum : save_vectors(tracee);
	if (errnum)
		return errnum;
	uint8_t vectors[MAX_VECTOR_STATE_BYTES + 4];
	size_t size = return_frame_vectors(vectors, own);
	uint64_t top = user_regs_for_unwinding(&own->regs).value[REG_SP] - RED_ZONE_BYTES;
	tracee->trampoline = trampoline;
	// A blocked one may be meant for sigwait() or a signalfd.
	tracee->spare_signal = __builtin_ffsll((long long)(spare_signals & ~own->blocked_signals));
	tracee->vectors_address = (top - size) & -(uint64_t)RETURN_FRAME_ALIGNMENT;
	tracee->frame_address = frame_below(tracee->vectors_address);
	// Peeking makes the main thread's stack grow, which writing does not.
	uint64_t lowest = tracee->frame_address - STACK_FOR_SMALL_CALLS, word = 0;
	request(tracee, PTRACE_PEEKDATA, lowest, (uintptr_t)&word);
	if (tracee_read(tracee, lowest, &word, sizeof(word)) == EFAULT)
		return EAGAIN;
	errnum = tracee_write(tracee, tracee->vectors_address, vectors, size);
	return errnum ? errnum : write_frame(tracee, tracee->frame_address);
}

static int begin_call(struct tracee *tracee, const struct remote_call *call)
{
	uint64_t frame = call->stack_top ? frame_below(call->stack_top) : tracee->frame_address;
	struct user_regs_struct regs = tracee->own.regs;
	user_regs_set_call(&regs, call->function, frame, call->arguments);
	int errnum = call->stack_top ? write_frame(tracee, frame) : 0;
	errnum = errnum ? errnum : set_regs(tracee, &regs);
	if (errnum)
		return errnum;
	// Signals wait until the thread is its own again. Only now is there a frame to unblock
	// them.
	bool was_borrowed = tracee->is_borrowed;
	tracee->is_borrowed = tracee->is_lost = true;
	uint64_t let_in = FAULTS | SIGNAL_BIT(SIGNAL_SETXID) |
			  (tracee->spare_signal ? SIGNAL_BIT(tracee->spare_signal) : 0);
	return was_borrowed ? 0 : block_signals(tracee, ~let_in);
}

// Leaves the thread at the trampoline, with its first frame.
static int park(struct tracee *tracee)
{
	static const uint64_t none[CALL_ARGUMENTS];
	struct user_regs_struct regs = tracee->own.regs;
	user_regs_set_call(&regs, tracee->trampoline, tracee->frame_address + sizeof(uint64_t),
			   none);
	tracee->is_lost = false;
	return set_regs(tracee, &regs);
}

static int abandon_crashed_call(struct tracee *tracee)
{
	tracee->signal_to_pass = 0;
	tracee->is_unwatched = false;
	park(tracee);
	return EFAULT;
}

static void offer_spare_signal(const struct tracee *tracee, const struct system_call *call)
{
	if (call->number == SYS_getpid && call->arguments[0] == WATCH_ASK)
		(void)tracee_write(tracee, call->arguments[1], &tracee->spare_signal,
				   sizeof(tracee->spare_signal));
}

static void obey_spare_signal(struct tracee *tracee)
{
	struct user_regs_struct regs;
	if (!tracee->spare_signal || tracee->signal_to_pass != tracee->spare_signal ||
	    get_regs(tracee, &regs))
		return;
	struct system_call call = user_regs_system_call(&regs);
	uint64_t word = call.number == SYS_tgkill ? call.arguments[3] : 0;
	if (word != WATCH_PAUSE && word != WATCH_RESUME)
		return;
	tracee->is_unwatched = word == WATCH_PAUSE;
	tracee->signal_to_pass = 0;
}

static int run_to_system_call(struct tracee *tracee, struct user_regs_struct *regs)
{
	for (enum stop stop = STOP_INTERRUPTED; stop != STOP_SYSTEM_CALL;) {
		// In a stopped process, any wait for a lock has to be seen.
		bool runs_free = tracee->is_unwatched && !tracee->is_stopped_by_signal;
		int errnum = resume(tracee, runs_free ? PTRACE_CONT : PTRACE_SYSCALL, &stop);
		if (errnum)
			return errnum;
		if (has_faulted(tracee))
			return abandon_crashed_call(tracee);
		obey_spare_signal(tracee);
	}
	return get_regs(tracee, regs);
}

// A real rt_sigreturn() would make the kernel forget what is left of an interrupted sleep. The call
// cannot be skipped either, since a seccomp filter would see that as a call with number -1.
static int catch_return(struct tracee *tracee, struct user_regs_struct *regs)
{
	user_regs_set_system_call(regs, &(struct system_call){ .number = SYS_getpid });
	user_regs_set_pc(regs, tracee->trampoline);
	int errnum = set_regs(tracee, regs);
	errnum = errnum ? errnum : run_to_system_call(tracee, regs);
	return errnum ? errnum : park(tracee);
}

static int watch_system_call(struct tracee *tracee, const struct remote_call *call,
			     struct user_regs_struct *regs)
{
	struct system_call asked = user_regs_system_call(regs), made = asked;
	// The lock's owner is stopped too.
	if (tracee->is_stopped_by_signal && asked.number == SYS_futex &&
	    (asked.arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT)
		return EDEADLK;
	offer_spare_signal(tracee, &asked);
	bool is_changed =
		call->before_system_call && call->before_system_call(call->context, &made);
	user_regs_set_system_call(regs, &made);
	int errnum = is_changed ? set_regs(tracee, regs) : 0;
	errnum = errnum ? errnum : run_to_system_call(tracee, regs);
	if (errnum)
		return errnum;
	asked.result = made.result = user_regs_system_call(regs).result;
	user_regs_set_system_call(regs, &asked);
	errnum = is_changed ? set_regs(tracee, regs) : 0;
	return errnum || !call->after_system_call ? errnum
						  : call->after_system_call(call->context, &made);
}

int tracee_call(struct tracee *tracee, const struct remote_call *call)
{
	uint64_t frame = call->stack_top ? frame_below(call->stack_top) : tracee->frame_address;
	int errnum = begin_call(tracee, call);
	while (!errnum) {
		struct user_regs_struct regs;
		errnum = run_to_system_call(tracee, &regs);
		if (errnum)
			break;
		// A signal handler returns through the trampoline too, but from further down.
		if (user_regs_system_call(&regs).number == SYS_rt_sigreturn &&
		    user_regs_for_unwinding(&regs).value[REG_SP] == frame + sizeof(uint64_t))
			return catch_return(tracee, &regs);
		errnum = watch_system_call(tracee, call, &regs);
	}
	return errnum;
}

int tracee_call_for_result(struct tracee *tracee, const struct remote_call *call, uint64_t *result)
{
	int errnum = begin_call(tracee, call);
	for (int steps = 0; !errnum && steps < MAX_STEPS; steps++) {
		struct user_regs_struct regs;
		errnum = step(tracee, &regs);
		if (!errnum && has_faulted(tracee))
			return abandon_crashed_call(tracee);
		if (!errnum && user_regs_for_unwinding(&regs).value[REG_PC] == tracee->trampoline) {
			*result = user_regs_return_value(&regs);
			return park(tracee);
		}
	}
	return errnum ? errnum : ETIMEDOUT;
}
