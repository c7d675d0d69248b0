#include "traced/port.h"

#include "base/alloc.h"
#include "base/reader.h"
#include "trace/packet.h"

#define BIND_REQUEST 1
#define SCRAPING_OFF 2 // Chunks enter the shared memory complete, so there is nothing to scrape.
#define PAGE_SIZE_HINT (4 * KIB)
#define SHARED_MEMORY_HINT (512 * KIB)

static const char *const method_names[PORT_METHOD_COUNT] = {
	[PORT_INITIALIZE_CONNECTION] = "InitializeConnection",
	[PORT_GET_ASYNC_COMMAND] = "GetAsyncCommand",
	[PORT_REGISTER_DATA_SOURCE] = "RegisterDataSource",
	[PORT_COMMIT_DATA] = "CommitData",
	[PORT_NOTIFY_STOPPED] = "NotifyDataSourceStopped",
	[PORT_SYNC] = "Sync",
};

static uint64_t send_frame(struct port *port, Ipc__Frame *frame)
{
	PB_SET(frame, request_id, ++port->last_request);
	uint32_t length = (uint32_t)ipc__frame__get_packed_size(frame);
	buf_append(&port->output, &length, sizeof(length));
	port->output.size += ipc__frame__pack(frame, (uint8_t *)buf_room(&port->output, length));
	return frame->request_id;
}

// Returns the id that replies will carry.
static uint64_t invoke(struct port *port, enum port_method method, const ProtobufCMessage *request)
{
	Ipc__Frame__InvokeMethod call = IPC__FRAME__INVOKE_METHOD__INIT;
	PB_SET(&call, service_id, port->service_id);
	PB_SET(&call, method_id, port->method_ids[method]);
	if (request)
		PB_SET(&call, args_proto, packet_encode(request));
	Ipc__Frame frame = IPC__FRAME__INIT;
	frame.invoke_method = &call;
	uint64_t id = send_frame(port, &frame);
	free(call.args_proto.data);
	return id;
}

void port_init(struct port *port, const struct port_identity *identity, struct port_handler handler)
{
	*port = (struct port){ .identity = identity, .handler = handler };
	Ipc__Frame__BindService bind = IPC__FRAME__BIND_SERVICE__INIT;
	bind.service_name = "ProducerPort";
	Ipc__Frame frame = IPC__FRAME__INIT;
	frame.bind_service = &bind;
	send_frame(port, &frame);
}

void port_deinit(struct port *port)
{
	buf_deinit(&port->output);
	buf_deinit(&port->input);
}

static void register_source(struct port *port, const struct port_source *source)
{
	Ipc__RegisterDataSource__Descriptor descriptor =
		IPC__REGISTER_DATA_SOURCE__DESCRIPTOR__INIT;
	descriptor.name = (char *)source->name;
	PB_SET(&descriptor, will_notify_on_stop, true);
	PB_SET(&descriptor, handles_incremental_state_clear, source->clears_incremental_state);
	Ipc__RegisterDataSource request = IPC__REGISTER_DATA_SOURCE__INIT;
	request.source = &descriptor;
	invoke(port, PORT_REGISTER_DATA_SOURCE, &request.base);
}

void port_sync(struct port *port)
{
	port->sync_request = invoke(port, PORT_SYNC, NULL);
}

static void introduce(struct port *port)
{
	Ipc__InitializeConnection hello = IPC__INITIALIZE_CONNECTION__INIT;
	PB_SET(&hello, page_size_hint_bytes, PAGE_SIZE_HINT);
	PB_SET(&hello, size_hint_bytes, SHARED_MEMORY_HINT);
	PB_SET(&hello, scraping_mode, SCRAPING_OFF);
	hello.producer_name = (char *)port->identity->producer_name;
	hello.sdk_version = "cairn " CAIRN_VERSION;
	invoke(port, PORT_INITIALIZE_CONNECTION, &hello.base);
	port->commands_request = invoke(port, PORT_GET_ASYNC_COMMAND, NULL);
	for (size_t i = 0; i < port->identity->source_count; i++)
		register_source(port, &port->identity->sources[i]);
	port_sync(port);
}

static bool find_method(const Ipc__Frame__BindServiceReply *reply, const char *name, uint32_t *id)
{
	for (size_t i = 0; i < reply->n_methods; i++) {
		if (reply->methods[i]->name && !strcmp(reply->methods[i]->name, name)) {
			*id = reply->methods[i]->id;
			return true;
		}
	}
	return false;
}

static struct error *on_bound(struct port *port, const Ipc__Frame__BindServiceReply *reply)
{
	if (!reply->success)
		return error_hint(
			error_create("the service there takes no producers"),
			"is PERFETTO_PRODUCER_SOCK_NAME set to traced's consumer socket?");
	for (size_t i = 0; i < PORT_METHOD_COUNT; i++) {
		if (!find_method(reply, method_names[i], &port->method_ids[i]))
			return error_create("the service lacks the method %s", method_names[i]);
	}
	port->service_id = reply->service_id;
	port->bound = true;
	introduce(port);
	return NULL;
}

static struct error *on_command(struct port *port, const Ipc__Frame__InvokeMethodReply *reply)
{
	if (!reply->success || !reply->has_more)
		return error_create("the service sends no more commands");
	Ipc__Command *command =
		ipc__command__unpack(NULL, reply->reply_proto.len, reply->reply_proto.data);
	if (!command)
		return error_create("the service sent a command that cannot be read");
	return port->handler.command(port->handler.context, command);
}

static struct error *on_frame(struct port *port, const Ipc__Frame *frame)
{
	if (frame->request_error)
		return error_create("the service refused a request: %.200s",
				    frame->request_error->error ?: "no reason given");
	if (!port->bound) {
		if (frame->request_id != BIND_REQUEST || !frame->bind_service_reply)
			return error_create("what answers there is not Perfetto's traced");
		return on_bound(port, frame->bind_service_reply);
	}
	if (frame->invoke_method_reply && frame->request_id == port->commands_request)
		return on_command(port, frame->invoke_method_reply);
	if (frame->invoke_method_reply && frame->request_id == port->sync_request)
		port->handler.synced(port->handler.context);
	return NULL;
}

static struct error *decode_frame(struct port *port, const void *bytes, size_t size)
{
	Ipc__Frame *frame = ipc__frame__unpack(NULL, size, bytes);
	if (!frame)
		return error_create("the service sent a frame that cannot be read");
	struct error *err = on_frame(port, frame);
	ipc__frame__free_unpacked(frame, NULL);
	return err;
}

struct error *port_receive(struct port *port, const void *bytes, size_t size)
{
	buf_append(&port->input, bytes, size);
	struct reader rest = reader_over(buf_text(&port->input), port->input.size);
	for (;;) {
		struct reader next = rest;
		uint32_t length = reader_u32(&next);
		if (length > PORT_MAX_FRAME_BYTES - sizeof(length))
			return error_create("the service sent a frame of %u bytes, more than the "
					    "protocol allows",
					    length);
		const void *body = reader_take(&next, length);
		if (next.failed)
			break;
		struct error *err = decode_frame(port, body, length);
		if (err)
			return err;
		rest = next;
	}
	memmove(port->input.data, rest.at, rest.left);
	port->input.size = rest.left;
	return NULL;
}

void port_commit(struct port *port, const Ipc__CommitData *commit)
{
	invoke(port, PORT_COMMIT_DATA, &commit->base);
}

void port_notify_stopped(struct port *port, uint64_t instance_id)
{
	Ipc__Notify request = IPC__NOTIFY__INIT;
	PB_SET(&request, instance_id, instance_id);
	invoke(port, PORT_NOTIFY_STOPPED, &request.base);
}
