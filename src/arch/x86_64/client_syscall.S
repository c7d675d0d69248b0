// See arch/syscall_hook.h.
#include <sys/syscall.h>

	.text
	.globl syscall
	.type syscall, @function
syscall:
	.cfi_startproc
	cmp $SYS_prctl, %edi
	je client_watched_syscall
	cmp $SYS_seccomp, %edi
	je client_watched_syscall
	cmp $SYS_execve, %edi
	je client_watched_syscall
	cmp $SYS_execveat, %edi
	je client_watched_syscall
	mov %rdi, %rax
	mov %rsi, %rdi
	mov %rdx, %rsi
	mov %rcx, %rdx
	mov %r8, %r10
	mov %r9, %r8
	mov 8(%rsp), %r9
	syscall
	mov %rax, %rdi
	cmp $-4095, %rax
	jae client_syscall_failed
	ret
	.cfi_endproc
	.size syscall, . - syscall

	.section .note.GNU-stack, "", @progbits
