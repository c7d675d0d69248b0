#include "arch/capture.h"

#include <stddef.h>

_Static_assert(offsetof(struct regs, known) == 136 && REGS_AT_CALL == 0x1f0c8, "used below");

__asm__(".pushsection .text\n"
	".globl regs_capture\n"
	".hidden regs_capture\n"
	".type regs_capture, @function\n"
	"regs_capture:\n"
	"	.cfi_startproc\n"
	"	mov %rbx, 3*8(%rdi)\n"
	"	mov %rbp, 6*8(%rdi)\n"
	"	lea 8(%rsp), %rax\n"
	"	mov %rax, 7*8(%rdi)\n"
	"	mov %r12, 12*8(%rdi)\n"
	"	mov %r13, 13*8(%rdi)\n"
	"	mov %r14, 14*8(%rdi)\n"
	"	mov %r15, 15*8(%rdi)\n"
	"	mov (%rsp), %rax\n"
	"	mov %rax, 16*8(%rdi)\n"
	"	movq $0x1f0c8, 136(%rdi)\n"
	"	ret\n"
	"	.cfi_endproc\n"
	".size regs_capture, . - regs_capture\n"
	".popsection\n");
