// The client's syscall() is in assembly, because programs clone and vfork through it and it must
// not have a frame. These are the parts in C that it jumps to.
#pragma once

long client_watched_syscall(long number, long first, long second, long third, long fourth,
			    long fifth);

// Sets errno from the kernel's result and returns -1.
long client_syscall_failed(long result);
