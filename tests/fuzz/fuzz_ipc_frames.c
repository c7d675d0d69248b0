// What a producer reads from traced's socket. The first byte says in what pieces it arrives.
#include "traced/port.h"

static void on_synced(void *port)
{
	port_notify_stopped(port, 1);
}

static struct error *on_command(void *port, Ipc__Command *command)
{
	if (command->flush)
		port_sync(port);
	ipc__command__free_unpacked(command, NULL);
	return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct port_source source = { "source", true };
	static const struct port_identity identity = { "producer", &source, 1 };
	struct port port;
	port_init(&port, &identity, (struct port_handler){ on_synced, on_command, &port });
	struct error *err = NULL;
	for (size_t at = 1; !err && at < size; at += data[0] + 1u)
		err = port_receive(&port, data + at, MIN(data[0] + 1u, size - at));
	error_destroy(err);
	port_deinit(&port);
	return 0;
}
