// Compares the reader of call frame information with libdw's, row by row, over real libraries.
#include "base/file.h"
#include "image/cfi.h"

#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

static bool is_same_cfa(const struct cfi_location *ours, Dwarf_Frame *frame)
{
	Dwarf_Op *ops = NULL;
	size_t count = 0;
	// libdw refuses to change the register of a CFA that is an expression; assemblers do not.
	if (dwarf_frame_cfa(frame, &ops, &count))
		return true;
	if (ours->how == CFI_IS_EXPRESSION)
		return count && ops[0].atom == ours->expression[0];
	return ours->how == CFI_IS_REGISTER && count == 1 && ops[0].atom == DW_OP_bregx &&
	       ops[0].number == ours->number && (int64_t)ops[0].number2 == ours->offset;
}

static bool is_same_register(const struct cfi_location *ours, Dwarf_Frame *frame, int number)
{
	Dwarf_Op room[3], *ops = NULL;
	size_t count = 0;
	if (dwarf_frame_register(frame, number, room, &ops, &count))
		return false;
	switch (ours->how) {
	case CFI_AT_OFFSET:
	case CFI_IS_OFFSET:
		return count == 1U + (ours->offset != 0) + (ours->how == CFI_IS_OFFSET) &&
		       ops[0].atom == DW_OP_call_frame_cfa &&
		       (!ours->offset || (int64_t)ops[1].number == ours->offset);
	case CFI_IS_REGISTER:
		return count == 1 && ops[0].atom == DW_OP_regx && ops[0].number == ours->number;
	case CFI_AT_EXPRESSION:
	case CFI_IS_EXPRESSION:
		return count > 1 && ops[1].atom == ours->expression[0];
	default:
		// For a register that no instruction names, libdw goes by the calling convention.
		return !count || number == REG_SP;
	}
}

// Returns false if libdw cannot read the row.
static bool compare_row(const char *name, Dwarf_CFI *theirs, const struct cfi_rows *rows,
			uint64_t address)
{
	Dwarf_Frame *frame = NULL;
	if (dwarf_cfi_addrframe(theirs, address, &frame))
		return false;
	bool is_signal_frame = false;
	assert_int_equal(dwarf_frame_info(frame, NULL, NULL, &is_signal_frame),
			 rows->function->return_register);
	assert_int_equal(is_signal_frame, rows->function->is_signal_frame);
	if (!is_same_cfa(&rows->state.cfa, frame))
		fail_msg("%s: the CFA differs at %#" PRIx64, name, address);
	for (int number = 0; number < REG_COUNT; number++) {
		if (!is_same_register(&rows->state.regs[number], frame, number))
			fail_msg("%s: register %d differs at %#" PRIx64, name, number, address);
	}
	free(frame);
	return true;
}

static void compare_file(const char *path)
{
	CLEANUP(drop_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
	Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	Dwarf_CFI *theirs = dwarf_getcfi_elf(elf);
	struct image *image = NULL;
	assert_null(image_open_fd(fd, path, NULL, &image));
	size_t row_count = 0, compared = 0;
	struct cfi_function function;
	for (uint64_t address = 0; address != UINT64_MAX; address = function.end) {
		Dwarf_Frame *frame = NULL;
		if (!cfi_find(image, address, &function)) {
			// Nor does libdw know of anything in the gap.
			assert_int_not_equal(dwarf_cfi_addrframe(theirs, address, &frame), 0);
			continue;
		}
		struct cfi_rows rows;
		assert_true(cfi_rows_seek(&rows, &function, address));
		do {
			row_count++;
			compared += compare_row(path, theirs, &rows, rows.start) &&
				    compare_row(path, theirs, &rows, rows.end - 1);
		} while (cfi_rows_next(&rows));
		assert_int_equal(rows.end, function.end);
	}
	assert_in_range(compared, MAX(row_count - row_count / 1000, 500), row_count);
	image_unref(image);
	image_release_unused();
	dwarf_cfi_end(theirs);
	elf_end(elf);
}

static void test_every_row_agrees_with_libdw(void **state)
{
	(void)state;
	static const char *const names[] = { "libc.so.6", "libm.so.6", "ld-linux-x86-64.so.2",
					     "libstdc++.so.6", "libzstd.so.1" };
	elf_version(EV_CURRENT);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		struct link_map *library = dlopen(names[i], RTLD_LAZY);
		assert_non_null(library);
		compare_file(library->l_name);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(test_every_row_agrees_with_libdw) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
