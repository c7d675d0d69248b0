// The client's dlopen() is in assembly, because the real one must see the program's return address:
// that chooses the run path and the namespace. It calls this, and jumps to the result.
#pragma once

void *client_before_dlopen(void);
