"""jemalloc, tcmalloc and mimalloc: preloaded, linked, and inside the executable."""
import socket

import pytest

from support.cairn import total_in
from support.dialogue import await_words
from support.paths import ROOT, tool
from support.processes import PATIENCE_S, run, wait_until

LIBRARIES = {"jemalloc": "libjemalloc.so.2", "tcmalloc": "libtcmalloc.so.4",
             "mimalloc": "libmimalloc.so.2"}
each_allocator = pytest.mark.parametrize("allocator", LIBRARIES)


def linked_with(allocator):
    return "-Wl,--no-as-needed", f"-l:{LIBRARIES[allocator]}"


def record_entries(cairn, program, *options, flags=(), env=None):
    """Returns {function: (allocated, live)}, as the program counted them."""
    plugin = program("allocator_entries.cpp", "-std=c++17", "-shared", "-fPIC", "-DPLUGIN")
    subject = program("allocator_entries.cpp", "-std=c++17", *flags)
    lines = cairn.record("--heap", *options, "--", subject, plugin, env=env).stdout.splitlines()
    return {name: (int(allocated), int(live)) for name, allocated, live in map(str.split, lines)}


@pytest.mark.plain  # A sanitized cairn cannot start with an allocator preloaded.
@each_allocator
@pytest.mark.parametrize("way", ["preloaded", "linked", "bound at once"])
def test_each_block_counts_once(cairn, program, allocator, way):
    flags = {"preloaded": (), "linked": linked_with(allocator),
             "bound at once": (*linked_with(allocator), "-Wl,-z,now", "-fno-plt")}[way]
    env = {} if flags else {"LD_PRELOAD": LIBRARIES[allocator]}
    expected = record_entries(cairn, program, "--exact", flags=flags, env=env)
    assert f"{allocator}_calls" in expected
    allocated, live = cairn.folded("allocated"), cairn.folded("live")
    assert {name: (total_in(allocated, name), total_in(live, name))
            for name in expected} == expected


@pytest.mark.plain
@each_allocator
def test_a_block_has_one_chance_to_be_sampled(cairn, program, allocator):
    expected = record_entries(cairn, program, "-i", "4K", env={"LD_PRELOAD": LIBRARIES[allocator]})
    # About 9,800 samples, so sigma is 1%.
    assert cairn.total("allocated", "many_small") == pytest.approx(expected["many_small"][0], 0.08)


@pytest.mark.plain
@each_allocator
def test_the_cases_pass(cairn, allocator):
    # These fail with no profiler too: they check what only glibc and libstdc++ promise.
    left_out = {"jemalloc": [], "tcmalloc": ["realloc_errno"],
                "mimalloc": ["realloc_errno", "cxx_exceptions"]}[allocator]
    cases = [path for path in ROOT.glob("tests/cases/*.c*") if path.stem not in left_out]
    run([ROOT / "tools/check-cases", cairn.path, *cases], env={"LD_PRELOAD": LIBRARIES[allocator]},
        timeout=220)


@pytest.mark.parametrize("archive", ["libjemalloc_pic.a", "libtcmalloc_minimal.a"])
def test_an_allocator_inside_the_executable_is_explained(cairn, program, archive):
    subject = program("memory_causes.c", f"-l:{archive}", "-lstdc++", "-lm")
    said = cairn.record("--heap", "--", subject, "small").stderr
    for text in said, " ".join(cairn.report().split()):
        assert "allocator statically linked" in text
        assert "link the allocator as a shared library" in text


@pytest.mark.parametrize("flags", [(), ("-DBY_DLSYM",)])
def test_a_malloc_that_only_wraps_glibcs_is_no_allocator(cairn, program, flags):
    subject = program("malloc_wrapper.c", "-fno-builtin", *flags)
    assert "statically linked" not in cairn.record("--heap", "--", subject).stderr
    assert cairn.total("live", "hold") == 1000000


def fill_redis(keys):
    """Each value takes a block of 10,000 bytes and a header."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(PATIENCE_S)
        wait_until(lambda: connection.connect_ex("redis.sock") == 0, "redis")
        with connection.makefile("rwb", buffering=0) as stream:
            for key in keys:
                stream.write(f"SETRANGE key{key} 9999 x\r\n".encode())
                assert stream.readline() == b":10000\r\n"


def redis_command():
    return [tool("redis-server"), "--port", "0", "--unixsocket", "redis.sock", "--save", ""]


def assert_finds_the_values(cairn, count):
    assert count * 10_000 <= cairn.total("live", "setrangeCommand") <= count * 11_000
    assert cairn.total("allocated", "setrangeCommand", "--heaps", "mmap") == 0


def test_redis_started_by_cairn(cairn, spawn):
    recorder = spawn([cairn.path, "record", "--heap", "--exact", "--", *redis_command()])
    fill_redis(range(4000))
    recorder.terminate()
    assert recorder.wait(PATIENCE_S) == 0
    assert_finds_the_values(cairn, 4000)


def test_redis_attached_to(cairn, spawn):
    server = spawn(redis_command())
    fill_redis(range(1000))
    recorder = spawn([cairn.path, "record", "--heap", "--exact", "-p", server.pid])
    await_words(recorder.stderr, "recording")
    fill_redis(range(1000, 3000))
    recorder.terminate()
    assert recorder.wait(PATIENCE_S) == 0
    assert_finds_the_values(cairn, 2000)
    fill_redis([0])
