#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/macros.h"
#include "wire/wanted.h"

static int sockets[2];
static const struct wire_hello good_hello = { WIRE_MAGIC, WIRE_VERSION, .token = 9 };

static int set_up(void **state)
{
	(void)state;
	return socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, sockets);
}

static int tear_down(void **state)
{
	(void)state;
	close(sockets[0]);
	return close(sockets[1]);
}

static int lowest_free_fd(void)
{
	int fd = dup(sockets[1]);
	close(fd);
	return fd;
}

static void send_with_fds(const void *data, size_t size, size_t fd_count)
{
	_Alignas(struct cmsghdr) char space[CMSG_SPACE(32 * sizeof(int))] = { 0 };
	struct iovec part = { (void *)data, size };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
	if (fd_count) {
		*(struct cmsghdr *)space = (struct cmsghdr){ CMSG_LEN(fd_count * sizeof(int)),
							     SOL_SOCKET, SCM_RIGHTS };
		for (size_t i = 0; i < fd_count; i++)
			memcpy(space + CMSG_LEN(i * sizeof(int)), &(int){ STDERR_FILENO },
			       sizeof(int));
		message.msg_control = space;
		message.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
	}
	assert_int_equal(sendmsg(sockets[0], &message, 0), size);
}

static void test_hello_needs_both_descriptors_or_none(void **state)
{
	(void)state;
	static const size_t counts[] = { 0, 1, 2, 3, 32 };
	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		int free_fd = lowest_free_fd();
		struct wire_hello hello;
		struct wire_hello_fds fds;
		send_with_fds(&good_hello, sizeof(good_hello), counts[i]);
		assert_int_equal(wire_receive_hello(sockets[1], &hello, &fds),
				 counts[i] == 0 || counts[i] == 2 ? 0 : EPROTO);
		assert_int_equal(fds.maps >= 0 && fds.mem >= 0, counts[i] == 2);
		if (counts[i] == 2)
			assert_int_equal(close(fds.maps) | close(fds.mem), 0);
		assert_int_equal(lowest_free_fd(), free_fd);
	}
}

static void test_bad_hellos_are_refused(void **state)
{
	(void)state;
	struct wire_hello hello, two[2] = { good_hello, good_hello };
	struct wire_hello_fds fds;
	const struct {
		const void *data;
		size_t size;
		int failure;
	} cases[] = {
		{ two, sizeof(hello) - 1, EPROTO },
		{ two, sizeof(two), EPROTO },
		{ &(struct wire_hello){ .magic = 1 }, sizeof(hello), EPROTO },
		{ &(struct wire_hello){ WIRE_MAGIC, .version = 99 }, 8, EPROTONOSUPPORT },
		{ &(struct wire_hello){ WIRE_MAGIC, WIRE_VERSION, .reason = HELLO_REASONS },
		  sizeof(hello), EPROTO },
	};
	assert_int_equal(wire_receive_hello(sockets[1], &hello, &fds), EAGAIN);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		send_with_fds(cases[i].data, cases[i].size, 0);
		assert_int_equal(wire_receive_hello(sockets[1], &hello, &fds), cases[i].failure);
	}
	shutdown(sockets[0], SHUT_WR);
	assert_int_equal(wire_receive_hello(sockets[1], &hello, &fds), ECONNRESET);
}

static void test_welcome_brings_config_and_descriptors_or_a_refusal(void **state)
{
	(void)state;
	struct wire_config config = { .cookie = 5 };
	struct wire_welcome_fds fds = { STDERR_FILENO, STDERR_FILENO, STDERR_FILENO };
	assert_int_equal(wire_send_welcome(sockets[0], &config, &fds), 0);
	assert_int_equal(wire_send_welcome(sockets[0], NULL, NULL), 0);
	config.cookie = 0;
	assert_int_equal(wire_receive_welcome(sockets[1], &config, &fds), 0);
	assert_int_equal(config.cookie, 5);
	assert_int_equal(fcntl(fds.ring, F_GETFD), FD_CLOEXEC);
	assert_int_equal(close(fds.ring) | close(fds.rules) | close(fds.doorbell), 0);
	assert_int_equal(wire_receive_welcome(sockets[1], &config, &fds), ECONNREFUSED);
}

static void test_contact_survives_its_text_form(void **state)
{
	(void)state;
	struct wire_contact contact, parsed;
	memset(&contact, 0, sizeof(contact));
	contact.token = UINT64_MAX;
	contact.uid = UINT32_MAX;
	for (size_t i = 0; i < WIRE_MAX_ADDRESSES; i++)
		memset(contact.addresses[i], '/', WIRE_ADDRESS_BYTES - 1);
	char text[WIRE_CONTACT_BYTES];
	wire_contact_format(&contact, text);
	assert_true(wire_contact_parse(&parsed, text));
	assert_memory_equal(&parsed, &contact, sizeof(contact));

	static const char *const bad[] = {
		"", "1,2", "1,2,", "1,,@a", "g,2,@a", "1,123456789,@a", "1,2,a,b,c,d,e"
	};
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		if (wire_contact_parse(&parsed, bad[i]))
			fail_msg("accepted \"%s\"", bad[i]);
	}
}

static void read_page(const struct wanted_claim *claim, struct wanted_page *page)
{
	assert_int_equal(pread(claim->page_fd, page, sizeof(*page), 0), sizeof(*page));
}

static void test_engines_get_a_slot_each(void **state)
{
	(void)state;
	char folder[] = "/tmp/cairn-wanted-XXXXXX";
	assert_non_null(mkdtemp(folder));
	struct wanted_claim claims[WANTED_SLOTS], extra;
	for (unsigned i = 0; i < WANTED_SLOTS; i++) {
		assert_int_equal(wanted_claim(&claims[i], folder), 0);
		assert_int_equal(claims[i].slot, i);
	}
	assert_int_equal(wanted_claim(&extra, folder), EBUSY);

	static struct wanted_page before, after;
	assert_int_equal(wanted_publish(&claims[3], &(struct wanted_slot){ .in_use = 1 }), 0);
	read_page(&claims[0], &before);
	wanted_release(&claims[3]);
	read_page(&claims[0], &after);
	assert_true(before.slots[3].in_use && !after.slots[3].in_use);
	assert_true(before.generation != 0);
	assert_int_equal(wanted_claim(&claims[3], folder), 0);

	for (unsigned i = 0; i < WANTED_SLOTS; i++)
		wanted_release(&claims[i]);
	int fd = open(folder, O_DIRECTORY);
	assert_int_equal(unlinkat(fd, "wanted", 0), 0);
	// A page that is a link could make root write to any file.
	assert_int_equal(symlinkat("wanted.lock", fd, "wanted"), 0);
	assert_int_equal(wanted_claim(&extra, folder), ELOOP);
	assert_int_equal(unlinkat(fd, "wanted", 0) | unlinkat(fd, "wanted.lock", 0), 0);
	assert_int_equal(close(fd) | rmdir(folder), 0);
}

#define SOCKET_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		SOCKET_TEST(test_hello_needs_both_descriptors_or_none),
		SOCKET_TEST(test_bad_hellos_are_refused),
		SOCKET_TEST(test_welcome_brings_config_and_descriptors_or_a_refusal),
		cmocka_unit_test(test_contact_survives_its_text_form),
		cmocka_unit_test(test_engines_get_a_slot_each),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
