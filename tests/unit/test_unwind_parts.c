// DWARF expressions, perf maps, address spaces, and walks over made-up stacks.
#include "base/file.h"
#include "unwind/expression.h"
#include "unwind/jit_symbols.h"

#include <dwarf.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#define CODE(...) (const uint8_t[]){ __VA_ARGS__ }, sizeof((uint8_t[]){ __VA_ARGS__ })
#define STACK UINT64_C(0x7000)
#define JIT UINT64_C(0x100000)

static void test_expressions(void **state)
{
	(void)state;
	const struct {
		const char *name;
		const uint8_t *code;
		uint32_t size;
		enum unwind_error error;
		uint64_t result;
	} cases[] = {
		{ "a late PLT stub",
		  CODE(DW_OP_breg7, 8, DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and, DW_OP_lit11,
		       DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus),
		  UNWIND_COMPLETE, STACK + 16 },
		{ "a load", CODE(DW_OP_breg7, 8, DW_OP_deref, DW_OP_plus_uconst, 1),
		  UNWIND_COMPLETE, 43 },
		{ "a signed constant", CODE(DW_OP_const1s, 0xfe, DW_OP_abs), UNWIND_COMPLETE, 2 },
		{ "rotation",
		  CODE(DW_OP_lit1, DW_OP_lit2, DW_OP_lit7, DW_OP_rot, DW_OP_drop, DW_OP_minus),
		  UNWIND_COMPLETE, 6 },
		{ "a branch", CODE(DW_OP_lit5, DW_OP_lit1, DW_OP_bra, 1, 0, DW_OP_lit9),
		  UNWIND_COMPLETE, 5 },
		{ "a load beyond the copy", CODE(DW_OP_breg7, 9, DW_OP_deref),
		  UNWIND_MEMORY_INVALID, 0 },
		{ "an unknown register", CODE(DW_OP_breg3, 0), UNWIND_UNSUPPORTED, 0 },
		{ "division by zero", CODE(DW_OP_lit1, DW_OP_lit0, DW_OP_div), UNWIND_UNSUPPORTED,
		  0 },
		{ "too few operands", CODE(DW_OP_lit1, DW_OP_plus), UNWIND_UNSUPPORTED, 0 },
		{ "an endless loop", CODE(DW_OP_lit1, DW_OP_skip, 0xfd, 0xff), UNWIND_UNSUPPORTED,
		  0 },
		{ "a jump outside", CODE(DW_OP_lit1, DW_OP_skip, 9, 0), UNWIND_UNSUPPORTED, 0 },
	};
	const uint64_t words[] = { 0, 42 };
	struct thread_memory memory = { (const uint8_t *)words, STACK, sizeof(words), -1, NULL };
	struct regs regs = { 0 };
	regs_set(&regs, REG_SP, STACK);
	regs_set(&regs, REG_PC, 0x102b);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const struct cfi_location location = { .expression = cases[i].code,
						       .expression_size = cases[i].size };
		uint64_t result = 0;
		enum unwind_error error =
			expression_evaluate(&location, &regs, &memory, NULL, &result);
		if (error != cases[i].error ||
		    (error == UNWIND_COMPLETE && result != cases[i].result))
			fail_msg("%s: %s", cases[i].name, unwind_error_name(error));
	}
}

static const char *name_at(const struct jit_symbols *symbols, uint64_t address)
{
	struct jit_symbol symbol;
	return jit_symbols_find(symbols, address, &symbol) ? symbol.name : "";
}

static void test_perf_map_lines(void **state)
{
	(void)state;
	const char text[] =
		"1ff0 20 across pages\n0x3000 0x10 with prefix\r\nnonsense\n4000 0 empty\n"
		"5000 100 old\n5010 10 new\nffffffffffffffff 2 wraps\n6000 10 unfinished";
	CLEANUP(jit_symbols_deinit) struct jit_symbols symbols = { 0 };
	for (const char *byte = text; *byte; byte++)
		jit_symbols_parse(&symbols, byte, 1);
	assert_string_equal(name_at(&symbols, 0x1ff0), "across pages");
	assert_string_equal(name_at(&symbols, 0x200f), "across pages");
	assert_string_equal(name_at(&symbols, 0x2010), "");
	assert_string_equal(name_at(&symbols, 0x3000), "with prefix");
	assert_string_equal(name_at(&symbols, 0x4000), "");
	assert_string_equal(name_at(&symbols, 0x5010), "new");
	assert_string_equal(name_at(&symbols, 0x5020), "old");
	assert_string_equal(name_at(&symbols, UINT64_MAX), "");
	assert_string_equal(name_at(&symbols, 0x6000), "");
}

static struct space *space_with_generated_code(void)
{
	struct space *space = space_create((struct space_owner){ getpid(), getuid(), getgid() });
	space_map(space, &(struct mapped_range){ JIT, JIT + 0x3000, .path = "//anon" });
	return space;
}

static void test_a_stale_perf_map_is_not_believed(void **state)
{
	(void)state;
	CLEANUP(drop_free) char *path = xasprintf("/tmp/perf-%d.map", getpid());
	unlink(path);
	CLEANUP(drop_fd) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	assert_int_equal(fd_write_all(fd, "100000 10 made\n", 15), 0);
	struct space *parent = space_with_generated_code();
	struct space *child = space_fork(parent, INT32_MAX);
	assert_string_equal(space_jit_name(child, JIT) ?: "", "made");
	space_exec(child);
	assert_null(space_jit_name(child, JIT));

	assert_int_equal(futimens(fd, (struct timespec[]){ { 1, 0 }, { 1, 0 } }), 0);
	space_exec(parent);
	assert_null(space_jit_name(parent, JIT));
	unlink(path);
	space_destroy(child);
	space_destroy(parent);
}

static void test_a_fork_has_its_own_mappings_until_exec(void **state)
{
	(void)state;
	struct space *parent = space_with_generated_code();
	struct space *child = space_fork(parent, getpid());
	space_map(child, &(struct mapped_range){ JIT + 0x1000, JIT + 0x2000, .inode = 1,
						 .path = "/no/such.so (deleted)" });
	assert_string_equal(space_find(child, JIT + 0x1000)->path, "/no/such.so");
	assert_null(space_find(child, JIT + 0x1000)->image);
	assert_int_equal(space_find(child, JIT + 0xfff)->kind, MAPPING_ANONYMOUS);
	assert_int_equal(space_find(child, JIT + 0x2000)->kind, MAPPING_ANONYMOUS);
	assert_int_equal(space_find(parent, JIT + 0x1000)->kind, MAPPING_ANONYMOUS);
	space_exec(child);
	assert_null(space_find(child, JIT));
	assert_non_null(space_find(parent, JIT));
	space_destroy(child);
	space_destroy(parent);
}

static void test_a_file_is_used_only_if_it_is_the_mapped_one(void **state)
{
	(void)state;
	struct space *space = space_with_generated_code();
	assert_null(space_read_maps(space));
	assert_null(space_find(space, JIT));
	const struct mapping *own = mapping_ref(space_find(space, (uint64_t)space_create));
	assert_non_null(own->image);
	space_map(space, &(struct mapped_range){ JIT, JIT + 0x1000, own->offset, .inode = 1,
						 .path = own->path });
	assert_null(space_find(space, JIT)->image);
	mapping_unref(own);
	space_destroy(space);
}

static void test_frame_pointers_go_on_only_where_they_meet_the_chain(void **state)
{
	(void)state;
	const uint64_t chain[] = { JIT, JIT + 1, JIT + 2, JIT + 3, JIT + 4 };
	const struct {
		const char *name;
		uint64_t words[4];
		size_t capacity, count;
		enum unwind_error error;
	} cases[] = {
		{ "they meet",
		  { STACK + 16, JIT + 1, STACK + 64, JIT + 2 },
		  8,
		  5,
		  UNWIND_MEMORY_INVALID },
		{ "they differ",
		  { STACK + 16, JIT + 9, STACK + 64, JIT + 2 },
		  8,
		  3,
		  UNWIND_MEMORY_INVALID },
		{ "no room",
		  { STACK + 16, JIT + 1, STACK + 64, JIT + 2 },
		  4,
		  4,
		  UNWIND_MAX_FRAMES_EXCEEDED },
		{ "a loop", { STACK + 16, JIT + 1, STACK, JIT + 2 }, 8, 3, UNWIND_NO_INFO },
		{ "no code", { STACK + 16, JIT + 1, STACK + 64, 5 }, 8, 2, UNWIND_NO_INFO },
	};
	struct space *space = space_with_generated_code();
	struct unwinder *unwinder = unwinder_create();
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct unwind_input input = { .stack = cases[i].words,
					      .stack_size = sizeof(cases[i].words),
					      .chain = chain,
					      .chain_length = ARRAY_SIZE(chain) };
		regs_set(&input.regs, REG_PC, JIT);
		regs_set(&input.regs, REG_SP, STACK);
		regs_set(&input.regs, REG_FP, STACK);
		struct unwind_frame frames[8];
		struct unwind_result result =
			unwind_stack(unwinder, space, &input, frames, cases[i].capacity);
		if (result.count != cases[i].count || result.error != cases[i].error)
			fail_msg("%s: %zu frames, %s", cases[i].name, result.count,
				 unwind_error_name(result.error));
	}
	unwinder_destroy(unwinder);
	space_destroy(space);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_expressions),
		cmocka_unit_test(test_perf_map_lines),
		cmocka_unit_test(test_a_stale_perf_map_is_not_believed),
		cmocka_unit_test(test_a_fork_has_its_own_mappings_until_exec),
		cmocka_unit_test(test_a_file_is_used_only_if_it_is_the_mapped_one),
		cmocka_unit_test(test_frame_pointers_go_on_only_where_they_meet_the_chain),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
