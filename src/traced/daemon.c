#include "traced/daemon.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/units.h"
#include "recording/launch.h"
#include "traced/activation.h"
#include "traced/address.h"
#include "traced/guest.h"
#include "traced/producer.h"

#include <malloc.h>
#include <signal.h>

// How long traced is given to take the last packets.
#define FAREWELL_NS (5 * NS_PER_S)

static const struct port_source heap_sources[] = { { CONFIG_HEAP_SOURCE, false } };
static const struct port_source cpu_sources[] = { { CONFIG_CPU_SOURCE, true },
						  { CONFIG_METATRACE_SOURCE, false } };

// Upstream's names, which configs use in producer_name_filter and producers.
static const struct port_identity identities[] = {
	{ "android.heapprofd", heap_sources, ARRAY_SIZE(heap_sources) },
	{ "perfetto.traced_perf", cpu_sources, ARRAY_SIZE(cpu_sources) },
};

#define PRODUCER_COUNT ARRAY_SIZE(identities)

struct daemon {
	const struct daemon_options *options;
	struct instance_host host;
	struct producer *producers[PRODUCER_COUNT];
	struct loop_timer deadline; // For the guest's wait, and then for the farewell.
	char *last_complaint;
	bool claimed;
	bool leaving;
};

static size_t count_producers(const struct daemon *daemon, bool (*test)(const struct producer *))
{
	size_t count = 0;
	for (size_t i = 0; i < PRODUCER_COUNT; i++)
		count += test(daemon->producers[i]);
	return count;
}

static bool is_settled(const struct daemon *daemon)
{
	return count_producers(daemon, producer_is_settled) == PRODUCER_COUNT;
}

static void give_up_farewell(void *data)
{
	struct daemon *daemon = data;
	log_warning("traced does not answer, so the end of its recordings may be missing");
	loop_quit(daemon->host.loop);
}

// Closing the sockets at once would have traced drop what it has not yet read.
static void leave(struct daemon *daemon, const char *reason)
{
	if (daemon->leaving)
		return;
	daemon->leaving = true;
	for (size_t i = 0; i < PRODUCER_COUNT; i++)
		producer_retire(daemon->producers[i], reason);
	if (daemon->host.guest)
		guest_release(daemon->host.guest);
	loop_timer_start(daemon->host.loop, &daemon->deadline, FAREWELL_NS, 0, give_up_farewell,
			 daemon);
	if (is_settled(daemon))
		loop_quit(daemon->host.loop);
}

static void end_wait(void *data)
{
	struct daemon *daemon = data;
	loop_timer_stop(daemon->host.loop, &daemon->deadline);
	if (daemon->claimed) {
		guest_release(daemon->host.guest);
		return;
	}
	error_warn(error_hint(error_create("no recording claimed %s, so it runs unprofiled",
					   daemon->options->command[0]),
			      "start `perfetto` first, with a config that names the program in "
			      "process_cmdline or target_cmdline"));
	leave(daemon, "the program was not claimed");
}

static void look_after_guest(struct daemon *daemon, enum producer_event event)
{
	bool profiling = count_producers(daemon, producer_is_profiling);
	if (event == PRODUCER_LOST) {
		leave(daemon, "traced went away");
	} else if (daemon->claimed && !profiling) {
		leave(daemon, "the recording stopped");
	} else if (profiling && !daemon->claimed) {
		// The recording's other sources may be on their way over the other connection.
		daemon->claimed = true;
		for (size_t i = 0; i < PRODUCER_COUNT; i++)
			producer_settle(daemon->producers[i]);
	} else if (daemon->claimed && guest_is_waiting(daemon->host.guest) && is_settled(daemon)) {
		end_wait(daemon);
	}
}

// Both producers meet the same troubles, which are worth one line.
static void log_connection(struct daemon *daemon, enum producer_event event,
			   const struct error *why)
{
	if (why && (!daemon->last_complaint || strcmp(daemon->last_complaint, why->message) != 0)) {
		free(daemon->last_complaint);
		daemon->last_complaint = xstrdup(why->message);
		log_with_hints("warning: ", why->message, why->hint);
	} else if (event == PRODUCER_CONNECTED &&
		   count_producers(daemon, producer_is_connected) == PRODUCER_COUNT) {
		free(take_ptr(&daemon->last_complaint));
		if (!daemon->host.quiet)
			log_info("connected to traced at %s", traced_address());
	}
}

static void on_producer_event(void *context, enum producer_event event, const struct error *why)
{
	struct daemon *daemon = context;
	if (daemon->leaving) {
		if (is_settled(daemon))
			loop_quit(daemon->host.loop);
		return;
	}
	log_connection(daemon, event, why);
	if (daemon->host.guest)
		look_after_guest(daemon, event);
	else if (!count_producers(daemon, producer_is_profiling))
		malloc_trim(0);
}

static void on_guest_ended(void *context)
{
	leave(context, "the program ended");
}

static void on_signal(void *data, const struct signalfd_siginfo *info)
{
	struct daemon *daemon = data;
	if (info->ssi_signo != SIGUSR1) {
		leave(daemon, "the daemon was told to stop");
		return;
	}
	for (size_t i = 0; i < PRODUCER_COUNT; i++)
		producer_dump(daemon->producers[i]);
}

static bool is_under_nohup(void)
{
	struct sigaction action;
	return !sigaction(SIGHUP, NULL, &action) && action.sa_handler == SIG_IGN;
}

static struct error *prepare(struct daemon *daemon, int activated_socket)
{
	static const int signals[] = { SIGTERM, SIGINT, SIGHUP, SIGUSR1 };
	struct instance_host *host = &daemon->host;
	for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
		if (signals[i] == SIGHUP && is_under_nohup())
			continue;
		struct error *err = loop_on_signal(host->loop, signals[i], on_signal, daemon);
		if (err)
			return err;
	}
	if (!host->guest)
		return heap_service_open_run_directory(host->heap_service, activated_socket);
	uint64_t wait_ns = daemon->options->wait_ms * NS_PER_MS;
	if (!host->quiet)
		log_info("waiting up to %s for a recording to claim %s",
			 format_duration(wait_ns).text, daemon->options->command[0]);
	loop_timer_start(host->loop, &daemon->deadline, wait_ns, 0, end_wait, daemon);
	return guest_serve(host->guest, host->loop, host->heap_service, on_guest_ended, daemon);
}

static void serve(struct daemon *daemon)
{
	for (size_t i = 0; i < PRODUCER_COUNT; i++)
		daemon->producers[i] =
			producer_create(&daemon->host, &identities[i], on_producer_event, daemon);
	loop_run(daemon->host.loop);
	for (size_t i = 0; i < PRODUCER_COUNT; i++)
		producer_destroy(daemon->producers[i]);
	free(daemon->last_complaint);
}

struct error *daemon_run(const struct daemon_options *options)
{
	struct daemon daemon = { .options = options,
				 .host = { .attach = options->attach, .quiet = options->quiet } };
	struct instance_host *host = &daemon.host;
	struct error *err = NULL;
	int activated_socket = -1;
	if (options->command) {
		err = guest_launch(options->command, options->wait_ms, &host->guest);
	} else {
		activated_socket = activation_take_socket();
		launch_prepare_engine();
		// malloc_trim() shrinks only the main arena, and the others would keep megabytes
		// each.
		mallopt(M_ARENA_MAX, 1);
	}
	err = err ?: loop_create(&host->loop);
	if (err) {
		guest_destroy(host->guest);
		return err;
	}
	host->heap_service = heap_service_create(
		host->loop, &(struct heap_service_options){ .user_limits = options->user_limits });
	err = prepare(&daemon, activated_socket);
	if (!err)
		serve(&daemon);
	loop_timer_stop(host->loop, &daemon.deadline);
	heap_service_destroy(host->heap_service);
	guest_destroy(host->guest);
	loop_destroy(host->loop);
	return err;
}
