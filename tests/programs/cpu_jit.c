// Calls through generated code, which keeps a frame pointer. The argument says when its perf map is
// written: "first", "last" as a JVM does, or "never".
#include "program.h"

#include <string.h>
#include <sys/mman.h>

// push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret
static const char code[] = "\x55\x48\x89\xe5\xff\xd7\x5d\xc3";

NOINLINE static void called_back(void)
{
	KEEP(malloc(1 << 20));
	burn(0.3);
}

static void write_map(const void *start)
{
	char path[64];
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	unlink(path);
	FILE *map = fopen(path, "wx");
	CHECK(map);
	fprintf(map, "%lx %zx made up\n", (unsigned long)start, sizeof(code));
	CHECK(!fclose(map));
}

int main(int argc, char **argv)
{
	CHECK(argc == 2);
	void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(page != MAP_FAILED);
	memcpy(page, code, sizeof(code));
	CHECK(!mprotect(page, 4096, PROT_READ | PROT_EXEC));
	if (!strcmp(argv[1], "first"))
		write_map(page);
	((void (*)(void (*)(void)))page)(called_back);
	if (!strcmp(argv[1], "last"))
		write_map(page);
	return 0;
}
