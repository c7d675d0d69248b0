#include "arch/thread_state.h"

#include <cpuid.h>
#include <elf.h>
#include <signal.h>
#include <string.h>
#include <ucontext.h>

#include "arch/x86_64/instructions.h"

enum {
	DIRECTION_FLAG = 1 << 10,
	// The layout of an XSAVE area.
	SOFTWARE_BYTES_AT = 464,
	LEGACY_BYTES = 512,
	HEADER_BYTES = 64,
	LEGACY_FEATURES = 3,
	XSAVE_LEAF = 0xd,
	// UC_FP_XSTATE, UC_SIGCONTEXT_SS and UC_STRICT_RESTORE_SS.
	CONTEXT_FLAGS = 7,
};

_Static_assert(RETURN_FRAME_BYTES == 8 + offsetof(ucontext_t, uc_sigmask) + 8, "the kernel's");

const int vector_register_sets[2] = { NT_X86_XSTATE, NT_PRFPREG };

struct regs user_regs_for_unwinding(const struct user_regs_struct *regs)
{
	return (struct regs){
		.value = { regs->rax, regs->rdx, regs->rcx, regs->rbx, regs->rsi, regs->rdi,
			   regs->rbp, regs->rsp, regs->r8, regs->r9, regs->r10, regs->r11,
			   regs->r12, regs->r13, regs->r14, regs->r15, regs->rip },
		.known = (UINT64_C(1) << REG_COUNT) - 1,
	};
}

uint64_t user_regs_thread_pointer(const struct user_regs_struct *regs)
{
	return regs->fs_base;
}

struct system_call user_regs_system_call(const struct user_regs_struct *regs)
{
	return (struct system_call){
		.number = (long)regs->orig_rax,
		.arguments = { regs->rdi, regs->rsi, regs->rdx, regs->r10, regs->r8, regs->r9 },
		.result = (long)regs->rax,
	};
}

static void set_arguments(struct user_regs_struct *regs, const uint64_t *arguments,
			  unsigned long long *fourth)
{
	regs->rdi = arguments[0];
	regs->rsi = arguments[1];
	regs->rdx = arguments[2];
	*fourth = arguments[3];
	regs->r8 = arguments[4];
	regs->r9 = arguments[5];
}

void user_regs_set_system_call(struct user_regs_struct *regs, const struct system_call *call)
{
	regs->orig_rax = (uint64_t)call->number;
	regs->rax = (uint64_t)call->result;
	set_arguments(regs, call->arguments, &regs->r10);
}

void user_regs_set_call(struct user_regs_struct *regs, uint64_t function, uint64_t frame_address,
			const uint64_t arguments[CALL_ARGUMENTS])
{
	set_arguments(regs, arguments, &regs->rcx);
	regs->rip = function;
	regs->rsp = frame_address;
	regs->rax = 0;
	regs->orig_rax = UINT64_MAX; // Or the kernel would step back to restart a system call.
	regs->eflags &= ~(uint64_t)DIRECTION_FLAG;
}

uint64_t user_regs_return_value(const struct user_regs_struct *regs)
{
	return regs->rax;
}

void user_regs_set_pc(struct user_regs_struct *regs, uint64_t pc)
{
	regs->rip = pc;
}

// ptrace gives room for every feature of the processor, which is more than rt_sigreturn() accepts.
static size_t size_in_use(uint64_t features)
{
	size_t size = LEGACY_BYTES + HEADER_BYTES;
	for (unsigned feature = 2; feature < 64; feature++) {
		unsigned length = 0, offset = 0, unused = 0;
		if (features >> feature & 1)
			__cpuid_count(XSAVE_LEAF, feature, length, offset, unused, unused);
		if (offset + length > size)
			size = offset + length;
	}
	return size;
}

size_t return_frame_vectors(uint8_t out[static MAX_VECTOR_STATE_BYTES + 4],
			    const struct thread_snapshot *thread)
{
	memcpy(out, thread->vectors, thread->vector_size);
	memset(out + SOFTWARE_BYTES_AT, 0, LEGACY_BYTES - SOFTWARE_BYTES_AT);
	if (thread->vector_set != NT_X86_XSTATE)
		return LEGACY_BYTES;
	uint64_t features = 0;
	memcpy(&features, out + LEGACY_BYTES, sizeof(features));
	size_t size = size_in_use(features);
	uint32_t end_mark = FP_XSTATE_MAGIC2;
	struct _fpx_sw_bytes description = {
		.magic1 = FP_XSTATE_MAGIC1,
		.extended_size = (uint32_t)(size + sizeof(end_mark)),
		.xstate_bv = features | LEGACY_FEATURES,
		.xstate_size = (uint32_t)size,
	};
	memcpy(out + SOFTWARE_BYTES_AT, &description, sizeof(description));
	memcpy(out + size, &end_mark, sizeof(end_mark));
	return size + sizeof(end_mark);
}

void return_frame_build(uint8_t out[static RETURN_FRAME_BYTES],
			const struct thread_snapshot *thread, uint64_t trampoline,
			uint64_t vectors_address)
{
	struct user_regs_struct regs = thread->regs;
	struct system_call call = user_regs_system_call(&regs);
	if (system_call_restarts(&call)) {
		regs.rax = regs.orig_rax;
		regs.rip -= sizeof(SYSCALL) - 1;
	}
	const uint64_t saved[] = {
		regs.r8,
		regs.r9,
		regs.r10,
		regs.r11,
		regs.r12,
		regs.r13,
		regs.r14,
		regs.r15,
		regs.rdi,
		regs.rsi,
		regs.rbp,
		regs.rbx,
		regs.rdx,
		regs.rax,
		regs.rcx,
		regs.rsp,
		regs.rip,
		regs.eflags,
		regs.cs | regs.ss << 48,
	};
	_Static_assert(sizeof(saved) == (REG_CSGSFS + 1) * sizeof(greg_t), "the order of gregs");
	// The kernel rejects these flags in silence, and so leaves the alternate stack as it is.
	ucontext_t context = { .uc_flags = CONTEXT_FLAGS,
			       .uc_stack.ss_flags = SS_ONSTACK | SS_DISABLE };
	memcpy(context.uc_mcontext.gregs, saved, sizeof(saved));
	memcpy(&context.uc_mcontext.fpregs, &vectors_address, sizeof(vectors_address));
	memcpy(&context.uc_sigmask, &thread->blocked_signals, sizeof(thread->blocked_signals));
	memcpy(out, &trampoline, sizeof(trampoline));
	memcpy(out + sizeof(trampoline), &context, RETURN_FRAME_BYTES - sizeof(trampoline));
}

ptrdiff_t code_find_signal_return(const uint8_t *bytes, size_t size)
{
	const uint8_t *found = memmem(bytes, size, SIGNAL_RETURN, sizeof(SIGNAL_RETURN) - 1);
	return found ? found - bytes : -1;
}

int64_t code_errno_offset_place(const uint8_t *bytes, size_t size)
{
	// mov OFFSET(%rip), %rax
	const uint8_t *load = size < 16 ? NULL : memmem(bytes, 8, "\x48\x8b\x05", 3);
	if (!load)
		return 0;
	int32_t distance = 0;
	memcpy(&distance, load + 3, sizeof(distance));
	return load + 7 - bytes + distance;
}

bool code_is_system_call(const uint8_t bytes[static 2])
{
	return !memcmp(bytes, SYSCALL, 2);
}
