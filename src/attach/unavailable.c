#include "attach/attach.h"

__attribute__((weak)) struct error *attach_check(pid_t pid)
{
	return error_create("cannot attach to process %d: this build cannot attach", pid);
}

__attribute__((weak)) struct error *attach_process(const struct attach_request *request,
						   struct attach_result *result)
{
	(void)result;
	return attach_check(request->pid);
}
