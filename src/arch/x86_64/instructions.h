// The encodings of some instructions.
#pragma once

#define ENDBR64 "\xf3\x0f\x1e\xfa"
#define PUSH_RBP "\x55"
#define MOV_RSP_TO_RBP "\x48\x89\xe5"
#define MOV_RSP_TO_RBP_REVERSED "\x48\x8b\xec"
#define JMP_THROUGH_RIP "\xff\x25"
#define PUSH_THROUGH_RIP "\xff\x35"
#define SYSCALL "\x0f\x05"
// mov $SYS_rt_sigreturn, %rax; syscall
#define SIGNAL_RETURN "\x48\xc7\xc0\x0f\x00\x00\x00" SYSCALL
