"""The mmap heap."""
import json

import pytest

from support.cairn import import_errors, sql

PAGE = 4096
LIVE_PAGES = {"rounded_up": 2, "partly_unmapped": 7, "overlaid": 5, "overlay": 3, "grow": 100,
              "failed_calls": 6, "moved_over": 2, "move": 4, "shrink": 3, "zero_device": 8,
              "shared": 9}


def pages_by_caller(cairn, metric):
    found = {}
    for stack, size in cairn.folded(metric, "--heaps", "mmap").items():
        caller = [frame for frame in stack.split(";") if frame not in ("map", "mmap", "mremap")][-1]
        found[caller] = found.get(caller, 0) + size / PAGE
    return found


@pytest.mark.parametrize("interval", ["1", "64M"])
def test_every_page_is_counted_whatever_the_interval(cairn, program, interval):
    cairn.record("--heap", "-i", interval, "--", program("mmap_calls.c"))
    assert pages_by_caller(cairn, "live") == LIVE_PAGES
    allocated = pages_by_caller(cairn, "allocated")
    assert (allocated["partly_unmapped"], allocated["grown"]) == (10, 4)
    assert "file_backed" not in allocated


@pytest.mark.plain  # A sanitized cairn cannot start with an allocator preloaded.
@pytest.mark.parametrize("allocator", ["libjemalloc.so.2", "libtcmalloc.so.4", "libmimalloc.so.2"])
def test_what_an_allocator_maps_counts_once(cairn, program, allocator):
    cairn.record("--heap", "--", program("mmap_calls.c"), env={"LD_PRELOAD": allocator})
    assert cairn.total("live", "served_by_malloc") == 20000 * PAGE
    assert cairn.total("allocated", "served_by_malloc", "--heaps", "mmap") == 0
    assert LIVE_PAGES.items() <= pages_by_caller(cairn, "live").items()


def test_threads_that_reuse_each_others_addresses_leave_nothing_behind(cairn, program):
    cairn.record("--heap", "--", program("mmap_calls.c"), "threads")
    assert pages_by_caller(cairn, "live") == {"map_and_unmap": 4}
    assert pages_by_caller(cairn, "allocated") == {"map_and_unmap": 4 * (500 * 3 + 1)}


def test_reports_call_it_address_space(cairn, program):
    cairn.record("--heap", "--", program("mmap_calls.c"))
    assert "reserved address space" in cairn.report("--heaps", "mmap", "-m", "live")
    notes = json.loads(cairn.report("--heaps", "mmap", "-f", "json"))["notes"]
    assert any("need not be resident" in note["text"] for note in notes)


def test_perfetto_shows_it_as_a_heap_of_its_own(cairn, program):
    cairn.record("--heap", "--", program("mmap_calls.c"))
    assert sql("select sum(size) from heap_profile_allocation where heap_name = 'mmap'") == [
        [str(sum(LIVE_PAGES.values()) * PAGE)]]
    assert not import_errors()


def test_it_can_be_left_out(cairn, program):
    cairn.record("--heap", "--exclude-heaps", "mmap", "--", program("mmap_calls.c"))
    assert "not recorded" in cairn.report("--heaps", "mmap", "-m", "live")
