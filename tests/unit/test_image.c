#include "base/file.h"
#include "base/hash.h"
#include "image/demangle.h"
#include "image/names.h"
#include "image/sorted.h"

#include <setjmp.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

// A small library with one C++ method, into which one function is inlined.
#define LIBRARY CAIRN_SOURCE_DIR "/tests/fuzz/seeds/names/gcc5"

static void test_demangles_and_drops_what_differs_between_builds(void **state)
{
	(void)state;
	static const char *const cases[][2] = {
		{ "", "" },
		{ "parse.isra.0", "parse" },
		{ "parse.part.0.cold", "parse" },
		{ "memcpy@@GLIBC_2.14", "memcpy" },
		{ "_ZN5store5Index4loadEi", "store::Index::load(int)" },
		{ "_ZN5store5Index4loadEi.constprop.0", "store::Index::load(int)" },
		{ "_Znwm@plt", "operator new(unsigned long)@plt" },
		{ "_Z3maxIiET_S0_S0_", "max<int>(int, int)" },
		{ "_ZN4core3fmt5write17h0123456789abcdefE.llvm.123", "core::fmt::write" },
		{ "_RNvNtCs1234_3app5store4take", "app::store::take" },
		{ "_Zbroken", "_Zbroken" },
		{ "maps.clone", "maps.clone" },
		{ "JS:*run /srv/a@1.part.0.js", "JS:*run /srv/a@1.part.0.js" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		CLEANUP(drop_free) char *name = demangle(cases[i][0]);
		assert_string_equal(name, cases[i][1]);
	}
}

static void test_sorts_by_address_and_keeps_ties_in_order(void **state)
{
	(void)state;
	static const uint64_t masks[] = { 0, 0xf, 0xff00ff, 0xffffff0, UINT64_MAX };
	struct item {
		uint64_t address, position;
	};
	for (size_t i = 0; i < ARRAY_SIZE(masks); i++) {
		CLEANUP(drop_vec) VEC(struct item) items = { 0 };
		SORTED_SORT(&items);
		for (uint64_t position = 0; position < 1000; position++)
			VEC_PUSH(&items, (struct item){ hash_u64(position) & masks[i], position });
		SORTED_SORT(&items);
		for (const struct item *item = items.items + 1; item <= &VEC_LAST(&items); item++) {
			assert_int_equal(item->address, hash_u64(item->position) & masks[i]);
			assert_true(item[-1].address == item->address
					    ? item[-1].position < item->position
					    : item[-1].address < item->address);
		}
	}
}

// Large enough to be mapped instead of copied.
static int copy_library(void)
{
	CLEANUP(buf_deinit) struct buf bytes = { 0 };
	int fd = memfd_create("library", MFD_CLOEXEC);
	assert_int_equal(file_read(LIBRARY, MIB, &bytes), 0);
	assert_int_equal(fd_write_all(fd, bytes.data, bytes.size), 0);
	assert_int_equal(ftruncate(fd, MIB), 0);
	return fd;
}

static struct image *open_as(uid_t uid, int fd)
{
	struct image *image;
	assert_null(image_open_fd(fd, "/nowhere/library",
				  &(struct image_viewer){ .uid = uid, .root_fd = -1 }, &image));
	return image;
}

static void test_copies_share_an_image_but_users_do_not(void **state)
{
	(void)state;
	CLEANUP(drop_fd) int fd = copy_library();
	CLEANUP(drop_fd) int copy = copy_library();
	struct image *images[] = { open_as(1, fd), open_as(1, copy), open_as(2, fd) };
	assert_ptr_equal(images[0], images[1]);
	assert_ptr_not_equal(images[0], images[2]);
	for (size_t i = 0; i < ARRAY_SIZE(images); i++)
		image_unref(images[i]);
	image_release_unused();
}

static void test_a_truncated_file_gives_no_fault_and_keeps_known_names(void **state)
{
	(void)state;
	CLEANUP(drop_fd) int fd = copy_library();
	struct image *image = open_as(geteuid(), fd);
	struct image_symbol method, other;
	struct image_frame frames[IMAGE_MAX_INLINED];
	assert_true(image_symbol_named(image, "_ZN1n1S1fEi", &method));
	assert_int_equal(image_describe(image, method.address, frames), 1);
	assert_string_equal(frames[0].file, "/src/s.cc");
	assert_false(image_symbol_at(image, method.address + method.size, &other));

	assert_int_equal(ftruncate(fd, 0), 0);
	for (uint64_t offset = 0; offset < method.size; offset++) {
		assert_int_equal(image_describe(image, method.address + offset, frames), 1);
		assert_string_equal(frames[0].function, "n::S::f(int)");
		assert_null(frames[0].file);
	}
	assert_false(image_intact(image));
	image_unref(image);
	image_release_unused();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_demangles_and_drops_what_differs_between_builds),
		cmocka_unit_test(test_sorts_by_address_and_keeps_ties_in_order),
		cmocka_unit_test(test_copies_share_an_image_but_users_do_not),
		cmocka_unit_test(test_a_truncated_file_gives_no_fault_and_keeps_known_names),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
