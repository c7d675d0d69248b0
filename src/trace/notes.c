#include "trace/notes.h"

#include "base/map.h"
#include "base/thread.h"
#include "base/vec.h"

#include <string.h>
#include <sys/utsname.h>
#include <sys/wait.h>

enum {
	MAX_CMDLINE_BYTES = 4096,
	MAX_COMMAND_BYTES = 65536,
	// Past this many, names are forgotten and may be written again.
	MAX_REMEMBERED_NAMES = 65536,
};

struct notes {
	pthread_mutex_t mutex;
	struct sequence *sequence;
	struct map process_names; // The hash of what was written last, by pid.
	struct map thread_names;
};

struct notes *notes_create(struct sink *sink)
{
	struct notes *notes = NEW(struct notes);
	pthread_mutex_init(&notes->mutex, NULL);
	notes->sequence = sequence_open(sink);
	return notes;
}

void notes_destroy(struct notes *notes)
{
	if (!notes)
		return;
	sequence_close(notes->sequence);
	map_deinit(&notes->process_names);
	map_deinit(&notes->thread_names);
	pthread_mutex_destroy(&notes->mutex);
	free(notes);
}

void notes_flush(struct notes *notes)
{
	LOCK_SCOPE(&notes->mutex);
	sequence_flush(notes->sequence);
}

static void write_note(struct notes *notes, Trace__Notes *note)
{
	LOCK_SCOPE(&notes->mutex);
	Trace__Packet packet = packet_now();
	packet.cairn_notes = note;
	packet_write(notes->sequence, &packet);
}

// How many of the texts there are, or how many fit.
static size_t count_texts(const char *const *texts)
{
	size_t count = 0;
	for (size_t bytes = 0; texts && texts[count] && bytes < MAX_COMMAND_BYTES; count++)
		bytes += strlen(texts[count]) + 1;
	return count;
}

void notes_start(struct notes *notes, char *const *command, const char *const *sources,
		 const struct notes_setting *settings)
{
	CLEANUP(drop_vec) VEC(Trace__Setting) messages = { 0 };
	for (; settings && settings->name; settings++) {
		Trace__Setting setting = TRACE__SETTING__INIT;
		setting.name = (char *)settings->name;
		setting.value = (char *)settings->value;
		VEC_PUSH(&messages, setting);
	}
	CLEANUP(drop_vec) VEC(Trace__Setting *) list = { 0 };
	VEC_EACH(message, &messages)
		VEC_PUSH(&list, message);

	struct utsname system;
	Trace__StartNote start = TRACE__START_NOTE__INIT;
	start.cairn_version = CAIRN_VERSION;
	start.host = uname(&system) == 0 ? system.nodename : NULL;
	start.command = (char **)command;
	start.n_command = count_texts((const char *const *)command);
	start.sources = (char **)sources;
	start.n_sources = count_texts(sources);
	start.settings = list.items;
	start.n_settings = list.count;

	Trace__Notes note = TRACE__NOTES__INIT;
	PB_SET(&note, format_version, TRACE_FORMAT_VERSION);
	note.start = &start;
	write_note(notes, &note);
	notes_flush(notes);
}

void notes_notice(struct notes *notes, Trace__NoticeKind kind, pid_t pid, const char *message,
		  const char *hint)
{
	Trace__Notice notice = TRACE__NOTICE__INIT;
	PB_SET(&notice, kind, kind);
	PB_SET_NONZERO(&notice, pid, pid);
	notice.message = (char *)message;
	notice.hint = (char *)hint;
	Trace__Notes note = TRACE__NOTES__INIT;
	note.notice = &notice;
	write_note(notes, &note);
}

// A full file has room for last words, but not for those of an endless run of processes.
static bool has_room(struct notes *notes)
{
	return sink_pressure(notes->sequence->sink) < SINK_FULL;
}

void notes_exit(struct notes *notes, pid_t pid, int wait_status, bool out_of_memory)
{
	Trace__ExitNote exit_note = TRACE__EXIT_NOTE__INIT;
	PB_SET(&exit_note, pid, pid);
	PB_SET_NONZERO(&exit_note, out_of_memory, out_of_memory);
	if (wait_status != -1 && WIFSIGNALED(wait_status))
		PB_SET(&exit_note, signal, WTERMSIG(wait_status));
	else if (wait_status != -1)
		PB_SET(&exit_note, exit_code, WEXITSTATUS(wait_status));
	if (!exit_note.signal && !out_of_memory && !has_room(notes))
		return;
	Trace__Notes note = TRACE__NOTES__INIT;
	note.exit = &exit_note;
	write_note(notes, &note);
}

void notes_end(struct notes *notes, const char *reason, uint64_t cpu_time_ns)
{
	Trace__EndNote end = TRACE__END_NOTE__INIT;
	end.reason = (char *)reason;
	PB_SET_NONZERO(&end, cpu_time_ns, cpu_time_ns);
	Trace__Notes note = TRACE__NOTES__INIT;
	note.end = &end;
	write_note(notes, &note);
}

static void write_names(struct notes *notes, struct map *written, pid_t id, uint64_t boottime,
			Trace__ProcessTree *tree)
{
	ProtobufCBinaryData encoded = packet_encode(&tree->base);
	uint64_t hash = hash_bytes(encoded.data, encoded.len) | 1;
	free(encoded.data);

	LOCK_SCOPE(&notes->mutex);
	if (!has_room(notes))
		return;
	if (written->count > MAX_REMEMBERED_NAMES)
		map_deinit(written);
	struct map_entry *entry = map_insert(written, (uint64_t)id);
	if (entry->value == hash)
		return;
	entry->value = hash;
	Trace__Packet packet = packet_now();
	packet.timestamp = boottime ?: packet.timestamp;
	packet.process_tree = tree;
	packet_write(notes->sequence, &packet);
}

void notes_process_at(struct notes *notes, uint64_t boottime, pid_t pid, pid_t ppid, uid_t uid,
		      const char *cmdline, size_t cmdline_size)
{
	// Servers that rewrite their title pad it with NULs.
	size_t size = MIN(cmdline_size, (size_t)MAX_CMDLINE_BYTES);
	while (size && !cmdline[size - 1])
		size--;
	if (!size)
		return;
	char text[MAX_CMDLINE_BYTES + 1];
	memcpy(text, cmdline, size);
	text[size] = '\0';
	CLEANUP(drop_vec) VEC(char *) arguments = { 0 };
	for (char *argument = text; argument < text + size; argument += strlen(argument) + 1)
		VEC_PUSH(&arguments, argument);

	Trace__Process process = TRACE__PROCESS__INIT;
	PB_SET(&process, pid, pid);
	if (ppid != -1)
		PB_SET(&process, ppid, ppid);
	if (uid != (uid_t)-1)
		PB_SET(&process, uid, (int32_t)uid);
	process.cmdline = arguments.items;
	process.n_cmdline = arguments.count;
	Trace__ProcessTree tree = TRACE__PROCESS_TREE__INIT;
	tree.n_processes = 1;
	tree.processes = &(Trace__Process *){ &process };
	write_names(notes, &notes->process_names, pid, boottime, &tree);
}

void notes_process(struct notes *notes, pid_t pid, pid_t ppid, uid_t uid, const char *cmdline,
		   size_t cmdline_size)
{
	notes_process_at(notes, 0, pid, ppid, uid, cmdline, cmdline_size);
}

void notes_thread(struct notes *notes, pid_t pid, pid_t tid, const char *name)
{
	Trace__Thread thread = TRACE__THREAD__INIT;
	PB_SET(&thread, tid, tid);
	PB_SET(&thread, tgid, pid);
	thread.name = (char *)name;
	Trace__ProcessTree tree = TRACE__PROCESS_TREE__INIT;
	tree.n_threads = 1;
	tree.threads = &(Trace__Thread *){ &thread };
	write_names(notes, &notes->thread_names, tid, 0, &tree);
}
