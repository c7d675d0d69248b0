// What cairn wrote about the recording as a whole.
#include "base/text.h"
#include "report/loader.h"
#include "trace.pb-c.h"

enum {
	NOTES_VERSION = 1,
	NOTES_START,
	NOTES_NOTICE,
	NOTES_EXIT,
	NOTES_END,
	NOTES_FIELDS
};
enum {
	START_COMMAND = 2,
	START_SOURCES,
	START_SETTINGS
};
enum {
	SETTING_NAME = 1,
	SETTING_VALUE,
	SETTING_FIELDS
};
enum {
	NOTICE_KIND = 1,
	NOTICE_PID,
	NOTICE_MESSAGE,
	NOTICE_HINT,
	NOTICE_FIELDS
};
enum {
	EXIT_PID = 1,
	EXIT_CODE,
	EXIT_SIGNAL,
	EXIT_OUT_OF_MEMORY,
	EXIT_FIELDS
};

static void load_setting(struct loader *loader, const struct field *message)
{
	struct field setting[SETTING_FIELDS];
	fields_collect(message, setting, SETTING_FIELDS);
	if (setting[SETTING_NAME].size == 5 && !memcmp(setting[SETTING_NAME].bytes, "heaps", 5))
		loader->profile->wanted_heaps = loader_text(loader, &setting[SETTING_VALUE]);
}

static void load_start(struct loader *loader, const struct field *message)
{
	struct profile *profile = loader->profile;
	CLEANUP(buf_deinit) struct buf command = { 0 };
	FIELDS_EACH(field, message) {
		if (field.number == START_COMMAND && command.size < STACK_MAX_NAME_BYTES) {
			if (command.size)
				buf_putc(&command, ' ');
			text_append_shell_word(&command, loader_text(loader, &field));
		} else if (field.number == START_SOURCES) {
			profile->wanted_heap |= field.size == 4 && !memcmp(field.bytes, "heap", 4);
			profile->wanted_cpu |= field.size == 3 && !memcmp(field.bytes, "cpu", 3);
		} else if (field.number == START_SETTINGS) {
			load_setting(loader, &field);
		}
	}
	struct field text = { .bytes = (const uint8_t *)command.data, .size = command.size };
	profile->command = loader_text(loader, &text);
	loader->has_start_note = true;
}

static void load_notice(struct loader *loader, const struct field *message)
{
	struct field notice[NOTICE_FIELDS];
	fields_collect(message, notice, NOTICE_FIELDS);
	uint64_t kind = notice[NOTICE_KIND].value;
	VEC_PUSH(&loader->profile->messages,
		 (struct profile_message){
			 .pid = (int32_t)notice[NOTICE_PID].value,
			 .text = loader_text(loader, &notice[NOTICE_MESSAGE]),
			 .hint = notice[NOTICE_HINT].size
					 ? loader_text(loader, &notice[NOTICE_HINT])
					 : NULL,
			 .about_heap = kind != TRACE__NOTICE_KIND__CPU_EMPTY,
			 .about_cpu = kind != TRACE__NOTICE_KIND__HEAP_EMPTY &&
				      kind != TRACE__NOTICE_KIND__NOT_FOLLOWED,
			 .is_warning = kind != TRACE__NOTICE_KIND__INFO,
		 });
}

static void load_exit(struct loader *loader, const struct field *message, uint64_t time_ns)
{
	struct field exit[EXIT_FIELDS];
	fields_collect(message, exit, EXIT_FIELDS);
	struct process_event event = {
		.pid = (int32_t)exit[EXIT_PID].value,
		.time_ns = time_ns,
		.order = loader->process_events.count,
		.end = PROCESS_EXITED,
		.status = (int)exit[EXIT_CODE].value,
	};
	if (exit[EXIT_SIGNAL].value || exit[EXIT_OUT_OF_MEMORY].value) {
		event.end = exit[EXIT_OUT_OF_MEMORY].value ? PROCESS_OOM_KILLED : PROCESS_SIGNALED;
		event.status = (int)exit[EXIT_SIGNAL].value;
	}
	VEC_PUSH(&loader->process_events, event);
}

void load_notes(struct loader *loader, const struct field *message, uint64_t time_ns)
{
	struct field notes[NOTES_FIELDS];
	if (!fields_collect(message, notes, NOTES_FIELDS)) {
		loader->profile->damaged_records++;
		return;
	}
	stack_reader_spend(&loader->stacks, 2);
	loader_see_time(loader, time_ns);
	loader->format_version = MAX(loader->format_version, notes[NOTES_VERSION].value);
	if (notes[NOTES_START].number)
		load_start(loader, &notes[NOTES_START]);
	if (notes[NOTES_NOTICE].number)
		load_notice(loader, &notes[NOTES_NOTICE]);
	if (notes[NOTES_EXIT].number)
		load_exit(loader, &notes[NOTES_EXIT], time_ns);
	loader->has_end_note |= notes[NOTES_END].number != 0;
}
