// usage: heap_faulty_client SOCKET FAULT [FILE SIZE ADDRESS]
// Speaks to the test's own engine as a client that has gone wrong. It prints what the engine did in
// the end, then waits for its input to end.
#include "program.h"
#include "wire/ring_writer.h"
#include "wire/rule_table.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define LOAD_ADDRESS UINT64_C(0x10000000)

static int engine;
static char **operands;
static struct wire_hello hello = { WIRE_MAGIC, WIRE_VERSION, .reason = HELLO_STARTUP };
static struct wire_welcome_fds shared;
static struct ring_writer ring;

static int open_own(const char *path)
{
	int fd = open(path, O_RDONLY);
	CHECK(fd >= 0);
	return fd;
}

static void *map_shared(int fd, size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	CHECK(memory != MAP_FAILED);
	return memory;
}

static const char *await_answer(void)
{
	struct wire_config config;
	int failure = wire_receive_welcome(engine, &config, &shared);
	if (failure)
		return failure == ECONNREFUSED ? "refused" : "dropped";
	config.patience_ms = 600000;
	ring_writer_init(&ring, map_shared(shared.ring, RING_CONTROL_BYTES + config.ring_bytes),
			 map_shared(shared.doorbell, DOORBELL_BYTES), &config);
	return "welcomed";
}

static const char *greet_with(const char *maps, const char *mem)
{
	CHECK(!wire_send_hello(engine, &hello,
			       &(struct wire_hello_fds){ open_own(maps), open_own(mem) }));
	return await_answer();
}

static const char *greet(void)
{
	return greet_with("/proc/self/maps", "/proc/self/mem");
}

static void join(void)
{
	CHECK(!strcmp(greet(), "welcomed"));
}

static const char *send_garbage(void)
{
	CHECK(write(engine, "GET / HTTP/1.0\r\n\r\n", 18) == 18);
	return await_answer();
}

static const char *send_one_descriptor(void)
{
	int maps = open_own("/proc/self/maps");
	_Alignas(struct cmsghdr) char space[CMSG_SPACE(sizeof(maps))] = "";
	struct msghdr message = { .msg_iov = &(struct iovec){ &hello, sizeof(hello) },
				  .msg_iovlen = 1,
				  .msg_control = space,
				  .msg_controllen = sizeof(space) };
	struct cmsghdr *part = (struct cmsghdr *)space;
	*part = (struct cmsghdr){ CMSG_LEN(sizeof(maps)), SOL_SOCKET, SCM_RIGHTS };
	memcpy(CMSG_DATA(part), &maps, sizeof(maps));
	CHECK(sendmsg(engine, &message, 0) == sizeof(hello));
	return await_answer();
}

static const char *send_devices(void)
{
	return greet_with("/dev/null", "/dev/zero");
}

static const char *send_other_proc_files(void)
{
	return greet_with("/proc/self/status", "/proc/self/mem");
}

static const char *send_other_version(void)
{
	hello.version++;
	return greet();
}

static const char *await_end(void)
{
	doorbell_ring(ring.doorbell);
	while (ring_is_open(&ring))
		usleep(1000);
	return "ended";
}

static const char *scribble_on_records(void)
{
	join();
	memset((void *)ring.words, 0xa5, ring.config.ring_bytes);
	ring.control->head = ring.config.ring_bytes / 2;
	return await_end();
}

static const char *scribble_on_control(void)
{
	join();
	memset(&ring.control->heartbeat, 0xa5,
	       sizeof(*ring.control) - offsetof(struct ring_control, heartbeat));
	ring.control->head = UINT64_C(0xa5a5a5a5a5a5a5a5);
	return await_end();
}

// Prints which table of rules it was given.
static const char *check_seals(void)
{
	join();
	CHECK(ftruncate(shared.ring, 0) && ftruncate(shared.doorbell, 0) &&
	      ftruncate(shared.rules, 0));
	CHECK(mmap(NULL, 1, PROT_WRITE, MAP_SHARED, shared.rules, 0) == MAP_FAILED);
	CHECK(pwrite(shared.rules, "x", 1, 0) < 0);
	struct stat status;
	CHECK(!fstat(shared.rules, &status));
	static char inode[32];
	snprintf(inode, sizeof(inode), "%lu", status.st_ino);
	return inode;
}

static void send_record(void *record, size_t size, enum record_type type)
{
	struct ring_claim claim;
	struct record_header header = { .words = size / 8, .type = type, .tid = getpid() };
	CHECK(ring_claim(&ring, header.words, &claim));
	ring_put_words(&claim, (char *)record + sizeof(header), header.words - 1);
	ring_commit(&claim, ring_pack_header(header));
}

// Says that FILE is loaded, with an extent of SIZE, and that the code at ADDRESS in it allocated.
static const char *claim_file(void)
{
	join();
	static union record record;
	record.module = (struct record_module){ .start = LOAD_ADDRESS,
						.end = LOAD_ADDRESS + strtoul(operands[1], NULL, 0),
						.bias = LOAD_ADDRESS,
						.ticket = ring_take_ticket(&ring) };
	strcpy((char *)&record + sizeof(record.module), operands[0]);
	send_record(&record, sizeof(record.module) + WIRE_PATH_BYTES, RECORD_MODULE);
	uint64_t key = 0;
	CHECK(ring_await(&ring, record.module.ticket, &key));

	record.alloc = (struct record_alloc){ .address = 16, .size = 1000, .interval = 1 };
	uint64_t *stack = &record.words[sizeof(record.alloc) / 8];
	memcpy(stack, &(struct wire_stack){ .frame_count = 1 }, sizeof(struct wire_stack));
	stack[1] = (LOAD_ADDRESS + strtoul(operands[2], NULL, 0)) | WIRE_FRAME_EXACT;
	send_record(&record, sizeof(record.alloc) + 2 * sizeof(*stack), RECORD_ALLOC);
	return key ? "opened" : "not opened";
}

static const struct {
	const char *name;
	const char *(*run)(void);
} faults[] = {
	{ "none", greet },
	{ "stall", await_answer },
	{ "garbage", send_garbage },
	{ "one-descriptor", send_one_descriptor },
	{ "devices", send_devices },
	{ "other-proc-files", send_other_proc_files },
	{ "other-version", send_other_version },
	{ "scribbled-records", scribble_on_records },
	{ "scribbled-control", scribble_on_control },
	{ "seals", check_seals },
	{ "claim", claim_file },
};

int main(int argc, char **argv)
{
	CHECK(argc >= 3);
	operands = argv + 3;
	hello.own_pid = getpid();
	struct sockaddr_un address;
	socklen_t length = wire_socket_address(&address, argv[1]);
	engine = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	CHECK(!connect(engine, (struct sockaddr *)&address, length));
	dprintf(STDOUT_FILENO, "ready %d\n", getpid());
	size_t i = 0;
	while (strcmp(faults[i].name, argv[2]))
		CHECK(++i < ARRAY_SIZE(faults));
	say(faults[i].run());
	while (await_line())
		continue;
	return 0;
}
