#include "trace/stack_writer.h"

#include "image/image.h"
#include "trace/notes.h"
#include "unit/memory_sink.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

struct fixture {
	struct memory_sink sink;
	struct frame_table *frames;
	struct stack_trie *trie;
	struct sequence *sequence;
	struct stack_writer *writer;
	struct image *self;
};

static int set_up(void **state)
{
	struct fixture *f = *state = NEW(struct fixture);
	memory_sink_init(&f->sink);
	f->frames = frame_table_create(&f->sink.base, (char *[]){ "/secret/" }, 1);
	f->trie = stack_trie_create();
	f->sequence = sequence_open(&f->sink.base);
	f->writer = stack_writer_create(f->frames, f->trie, f->sequence, NULL);
	assert_null(image_open_path("/proc/self/exe", NULL, &f->self));
	return 0;
}

// Afterwards the packets may be read.
static void finish(struct fixture *f)
{
	stack_writer_destroy(f->writer);
	sequence_close(f->sequence);
	stack_trie_destroy(f->trie);
	frame_table_finish(f->frames);
}

static int tear_down(void **state)
{
	struct fixture *f = *state;
	image_unref(f->self);
	image_release_unused();
	memory_sink_deinit(&f->sink);
	free(f);
	return 0;
}

static const struct frame *own_function(struct fixture *f, const char *path, const char *name)
{
	struct image_symbol symbol;
	assert_true(image_symbol_named(f->self, name, &symbol));
	return frame_native(f->frames, f->self, path, symbol.address);
}

static uint64_t sample(struct fixture *f, struct stack *stack, pid_t pid)
{
	uint64_t id = stack_writer_intern(f->writer, stack, pid);
	stack_writer_flush(f->writer);
	stack_writer_commit(f->writer);
	return id;
}

static struct stack *stack_of(struct fixture *f, const struct frame *frame)
{
	return stack_trie_insert(f->trie, &frame, 1);
}

static size_t count_definitions(const struct fixture *f, const char *name)
{
	size_t count = 0;
	VEC_EACH(packet, &f->sink.packets) {
		const Trace__InternedData *data = (*packet)->interned_data;
		for (size_t i = 0; data && i < data->n_function_names; i++) {
			ProtobufCBinaryData text = data->function_names[i]->str;
			count += text.len == strlen(name) && !memcmp(text.data, name, text.len);
		}
	}
	return count;
}

// How often lines were written whose physical function has this name.
static size_t count_lines(const struct fixture *f, const char *name)
{
	size_t count = 0;
	VEC_EACH(packet, &f->sink.packets) {
		const Trace__ModuleSymbols *symbols = (*packet)->module_symbols;
		for (size_t i = 0; symbols && i < symbols->n_address_symbols; i++) {
			const Trace__AddressSymbols *address = symbols->address_symbols[i];
			const Trace__Line *line = address->lines[address->n_lines - 1];
			count += !strcmp(line->function_name, name) && line->source_file_name;
		}
	}
	return count;
}

static void test_equal_places_are_one_frame(void **state)
{
	struct fixture *f = *state;
	assert_ptr_equal(own_function(f, "/app", "main"), own_function(f, "/app", "main"));
	assert_ptr_not_equal(own_function(f, "/app", "main"), own_function(f, "/other", "main"));
	assert_ptr_equal(frame_jit(f->frames, "loop", 1), frame_jit(f->frames, "loop", 2));
	assert_ptr_not_equal(frame_jit(f->frames, NULL, 1), frame_jit(f->frames, NULL, 2));
	assert_ptr_not_equal(frame_jit(f->frames, "read", 0), frame_kernel(f->frames, "read"));
	assert_true(frame_is_own(frame_native(f->frames, NULL, "/usr/lib/libcairn.so", 1)));
	assert_false(frame_is_own(frame_native(f->frames, NULL, "/libcairn.so/app", 1)));
	finish(f);
}

static void test_id_lasts_as_long_as_its_stack(void **state)
{
	struct fixture *f = *state;
	struct stack *first = stack_ref(stack_of(f, frame_kernel(f->frames, "first")));
	uint64_t id = sample(f, first, 1);
	assert_int_equal(sample(f, first, 1), id);
	uint32_t slot = first->slot;
	stack_unref(f->trie, first);

	struct stack *second = stack_of(f, frame_kernel(f->frames, "second"));
	assert_int_equal(second->slot, slot);
	assert_int_not_equal(sample(f, second, 1), id);
	finish(f);
}

static void test_names_are_written_once_until_cleared(void **state)
{
	struct fixture *f = *state;
	struct stack *stack = stack_of(f, frame_kernel(f->frames, "outer"));
	sample(f, stack, 1);
	sample(f, stack_callee(f->trie, stack, frame_kernel(f->frames, "inner")), 1);
	stack_writer_clear(f->writer, NULL);
	sample(f, stack, 1);
	sample(f, stack_trie_root(f->trie), 1);
	finish(f);
	assert_int_equal(count_definitions(f, "outer"), 2);
	assert_int_equal(count_definitions(f, "inner"), 1);
	assert_int_equal(count_definitions(f, "ERROR UNKNOWN"), 1);
}

static void test_only_used_frames_get_lines(void **state)
{
	struct fixture *f = *state;
	sample(f, stack_of(f, own_function(f, "/app", "main")), 1);
	stack_writer_intern(f->writer, stack_of(f, own_function(f, "/app", "frame_cut")), 1);
	own_function(f, "/app", "frame_jit");
	finish(f);
	assert_int_equal(count_definitions(f, "main"), 1);
	assert_int_equal(count_lines(f, "main"), 1);
	assert_int_equal(count_lines(f, "frame_cut"), 0);
	assert_int_equal(count_lines(f, "frame_jit"), 0);
}

static void test_lines_are_repeated_for_later_processes(void **state)
{
	struct fixture *f = *state;
	struct stack *stack = stack_of(f, own_function(f, "/app", "main"));
	sample(f, stack, 1);
	sample(f, stack, 2);
	finish(f);
	assert_int_equal(count_lines(f, "main"), 2);
}

static void test_skipped_prefix_withholds_names(void **state)
{
	struct fixture *f = *state;
	sample(f, stack_of(f, own_function(f, "/secret/app", "main")), 1);
	finish(f);
	assert_int_equal(count_definitions(f, "FILTERED"), 1);
	assert_int_equal(count_definitions(f, "main") + count_lines(f, "main"), 0);
}

static void test_many_stacks_are_split_into_packets(void **state)
{
	struct fixture *f = *state;
	struct stack *stack = stack_trie_root(f->trie);
	for (uint64_t depth = 0; depth < 1000; depth++) {
		stack = stack_callee(f->trie, stack, frame_jit(f->frames, NULL, depth));
		stack_writer_intern(f->writer, stack, 1);
	}
	stack_writer_flush(f->writer);
	finish(f);
	size_t stacks = 0;
	VEC_EACH(packet, &f->sink.packets) {
		assert_in_range(trace__packet__get_packed_size(*packet), 1, 500000);
		stacks += (*packet)->interned_data->n_callstacks;
	}
	assert_int_equal(stacks, 1000);
}

static void retain(void *references)
{
	++*(int *)references;
}

static void release(void *references)
{
	--*(int *)references;
}

static const char *find_odd(void *references, uint64_t address)
{
	return *(int *)references && address % 2 ? "Main.loop" : NULL;
}

static void test_jit_frames_are_named_at_the_end(void **state)
{
	struct fixture *f = *state;
	int references = 0;
	const struct jit_names names = { &references, retain, release, find_odd };
	sample(f, stack_of(f, frame_jit_unnamed(f->frames, &names, 1)), 1);
	sample(f, stack_of(f, frame_jit_unnamed(f->frames, &names, 2)), 1);
	frame_jit_unnamed(f->frames, &names, 3);
	finish(f);
	assert_int_equal(references, 0);
	const Trace__ModuleSymbols *symbols = VEC_LAST(&f->sink.packets)->module_symbols;
	assert_string_equal(symbols->path, "/[jit 1]");
	assert_int_equal(symbols->n_address_symbols, 1);
	assert_string_equal(symbols->address_symbols[0]->lines[0]->function_name, "Main.loop");
}

struct sampler {
	struct fixture *fixture;
	uint64_t address;
	pthread_t thread;
};

static void *sample_nearby_frames(void *data)
{
	const struct sampler *sampler = data;
	struct fixture *f = sampler->fixture;
	struct sequence *sequence = sequence_open(&f->sink.base);
	struct stack_writer *writer = stack_writer_create(f->frames, NULL, sequence, NULL);
	for (uint64_t offset = 0; offset < 16; offset++) {
		const struct frame *frame =
			frame_native(f->frames, f->self, "/app", sampler->address + offset);
		stack_writer_define(writer, &frame, 1, 1);
		stack_writer_flush(writer);
		stack_writer_commit(writer);
	}
	stack_writer_destroy(writer);
	sequence_close(sequence);
	return NULL;
}

static void test_threads_share_frames_and_their_lines(void **state)
{
	struct fixture *f = *state;
	struct image_symbol symbol;
	assert_true(image_symbol_named(f->self, "frame_native", &symbol));
	struct sampler samplers[4];
	for (size_t i = 0; i < ARRAY_SIZE(samplers); i++) {
		samplers[i] = (struct sampler){ .fixture = f, .address = symbol.address };
		assert_null(thread_start(&samplers[i].thread, "sampler", sample_nearby_frames,
					 &samplers[i]));
	}
	for (size_t i = 0; i < ARRAY_SIZE(samplers); i++)
		pthread_join(samplers[i].thread, NULL);
	finish(f);
	assert_int_equal(count_definitions(f, "frame_native"), ARRAY_SIZE(samplers));
	assert_int_equal(count_lines(f, "frame_native"), 16);
}

static void test_process_is_named_again_only_when_it_changes(void **state)
{
	struct fixture *f = *state;
	static const char padded[] = "nginx: worker\0\0\0";
	static const char command[] = "sh\0-c\0true";
	struct notes *notes = notes_create(&f->sink.base);
	notes_process(notes, 7, 1, 0, padded, sizeof(padded));
	notes_process(notes, 7, 1, 0, padded, sizeof(padded));
	notes_process(notes, 7, 1, 0, command, sizeof(command) - 1);
	notes_destroy(notes);
	finish(f);
	assert_int_equal(f->sink.packets.count, 3);
	assert_int_equal(f->sink.packets.items[1]->process_tree->processes[0]->n_cmdline, 1);
	assert_string_equal(f->sink.packets.items[2]->process_tree->processes[0]->cmdline[2],
			    "true");
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_equal_places_are_one_frame),
		TEST(test_id_lasts_as_long_as_its_stack),
		TEST(test_names_are_written_once_until_cleared),
		TEST(test_only_used_frames_get_lines),
		TEST(test_lines_are_repeated_for_later_processes),
		TEST(test_skipped_prefix_withholds_names),
		TEST(test_many_stacks_are_split_into_packets),
		TEST(test_jit_frames_are_named_at_the_end),
		TEST(test_threads_share_frames_and_their_lines),
		TEST(test_process_is_named_again_only_when_it_changes),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
