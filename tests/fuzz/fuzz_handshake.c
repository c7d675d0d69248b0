// The input as a hello, as a welcome, and as the text of a contact.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "wire/handshake.h"

static void try_messages(const uint8_t *data, size_t size)
{
	int sockets[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, sockets))
		abort();
	struct wire_hello hello;
	struct wire_config config;
	if (write(sockets[0], data, size) >= 0 &&
	    wire_receive_hello(sockets[1], &hello, &(struct wire_hello_fds){ 0 }) == 0 &&
	    (hello.reason >= HELLO_REASONS || !memchr(hello.name, 0, sizeof(hello.name))))
		abort();
	// No welcome is good without descriptors.
	if (write(sockets[0], data, size) >= 0 &&
	    wire_receive_welcome(sockets[1], &config, &(struct wire_welcome_fds){ 0 }) == 0)
		abort();
	close(sockets[0]);
	close(sockets[1]);
}

static void try_contact(const char *text)
{
	struct wire_contact contact, again;
	char formatted[WIRE_CONTACT_BYTES];
	if (!wire_contact_parse(&contact, text))
		return;
	wire_socket_address(&(struct sockaddr_un){ 0 }, contact.addresses[0]);
	wire_contact_format(&contact, formatted);
	if (!wire_contact_parse(&again, formatted) || again.token != contact.token ||
	    memcmp(again.addresses, contact.addresses, sizeof(again.addresses)) != 0)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	try_messages(data, size);
	char *text = strndup((const char *)data, size);
	try_contact(text);
	free(text);
	return 0;
}
