"""`cairn symbolize`, and `cairn report --debug-dir`."""
import ctypes
import fcntl
import gzip
import os
import re
import shutil
import socket
import stat
import struct
import subprocess
from pathlib import Path

import pytest

from support.cairn import TRACE, import_errors, sql
from support.dialogue import await_words
from support.names import (assert_fully_named, assert_named_by_symbols, assert_unnamed, build,
                           split_off_debug_file)
from support.paths import tool
from support.processes import AS_USER, PATIENCE_S, needs_root, run, wait_until


def record_stripped(cairn, *flags):
    """Leaves the recording, and the program with its symbols as `unstripped`."""
    shutil.copy(build(*flags), "unstripped")
    run(["strip", "subject"])
    cairn.record("--heap", "--", "./subject")
    os.remove("subject")


def build_id(path):
    return re.search(r"Build ID: (\w+)", run(["readelf", "-n", path]).stdout)[1]


@pytest.mark.parametrize("place", ["debug/any/depth/any name", "debug/.build-id/00/wrong.debug"])
def test_any_layout_will_do(cairn, place):
    record_stripped(cairn, "-g")
    assert_unnamed(cairn)
    split_off_debug_file(place, "--compress-debug-sections=zstd", subject="unstripped")
    shutil.copy("unstripped", "debug/a stripped copy")
    os.symlink(".", "debug/loop")
    os.mkfifo("debug/pipe")
    Path("debug/cut").write_bytes(Path(place).read_bytes()[:2000])

    assert_fully_named(cairn, "--debug-dir", "debug")
    assert "subject: new names: 3" in cairn("symbolize", TRACE, "--debug-dir", "debug").stderr
    shutil.rmtree("debug")
    assert_fully_named(cairn)
    assert "no symbols for subject" not in cairn.report()
    assert "unchanged" in cairn("symbolize").stderr


def test_perfetto_reads_the_added_names(cairn):
    record_stripped(cairn, "-g")
    cairn("symbolize", "--debug-dir", "unstripped")
    assert sql("""select count(*) from stack_profile_frame join stack_profile_symbol as symbol
        using (symbol_set_id) where symbol.name = 'store::Index::load(int)'""") == [["1"]]
    assert not import_errors()


def test_symbols_first_and_lines_later(cairn):
    record_stripped(cairn, "-g")
    run(["strip", "--strip-debug", "unstripped", "-o", "symbols"])
    cairn("symbolize", "--debug-dir", "symbols")
    assert_named_by_symbols(cairn)
    cairn("symbolize", "--debug-dir", "symbols", "--debug-dir", "unstripped")
    assert_fully_named(cairn)


def test_another_build_is_never_used(cairn):
    record_stripped(cairn, "-g")
    wanted, before = build_id("unstripped"), Path(TRACE).read_bytes()
    os.remove("unstripped")
    build("-g", "-Dtake=other")
    shutil.copy("subject", f"{wanted}.debug")
    said = cairn("symbolize", "--debug-dir", ".").stderr
    assert "still unnamed" in said and wanted in said
    assert Path(TRACE).read_bytes() == before


def test_a_program_without_a_build_id_is_explained(cairn):
    record_stripped(cairn, "-g", "-Wl,--build-id=none")
    assert "--build-id" in cairn("symbolize", "--debug-dir", ".").stderr
    assert_unnamed(cairn)


def test_dwo_and_dwz_files_are_found_wherever_they_were_put(cairn):
    for flags in ["-gsplit-dwarf"], []:
        record_stripped(cairn, "-g", *flags)
        if not flags:
            shutil.copy("unstripped", "twin")
            run([tool("dwz"), "-m", "shared.dwo", "-M", "/nowhere/common", "unstripped", "twin"])
        shutil.rmtree("debug", ignore_errors=True)
        os.makedirs("debug/parts")
        shutil.move("unstripped", "debug")
        shutil.move(*Path().glob("*.dwo"), "debug/parts")
        cairn("symbolize", "--debug-dir", "debug")
        assert_fully_named(cairn)


@needs_root
def test_the_systems_debug_folder(cairn):
    record_stripped(cairn, "-g")
    digits = build_id("unstripped")
    split_off_debug_file(f"system/.build-id/{digits[:2]}/{digits[2:]}.debug", subject="unstripped")
    run(["unshare", "--mount", "sh", "-ec", 'mount --bind system /usr/lib/debug; "$0" symbolize',
         cairn.path])
    assert_fully_named(cairn)


def enter_private_network():
    """debuginfod listens on every interface, so it gets a network that has only the loopback."""
    clone_newnet, set_interface_flags, up = 0x40000000, 0x8914, 1
    assert ctypes.CDLL(None).unshare(clone_newnet) == 0
    with socket.socket() as control:
        fcntl.ioctl(control, set_interface_flags, struct.pack("16sH22x", b"lo", up))


@needs_root
def test_debuginfod(cairn, spawn, folder):
    record_stripped(cairn, "-g")
    split_off_debug_file("served/subject.debug", subject="unstripped")
    server = spawn([tool("debuginfod"), "-F", "-p", "8002", "-d", "index.sqlite", "served"],
                   stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
                   preexec_fn=enter_private_network)

    def symbolize(urls):
        shutil.rmtree("cache", ignore_errors=True)  # It remembers failures.
        return run(["nsenter", "--net", "--target", server.pid, cairn.path, "symbolize"],
                   env={"DEBUGINFOD_URLS": urls, "DEBUGINFOD_CACHE_PATH": folder / "cache",
                        "no_proxy": "*"}).stderr

    assert "cannot download" in symbolize("http://127.0.0.1:8003")
    assert_unnamed(cairn)
    wait_until(lambda: "subject: new names" in symbolize("http://127.0.0.1:8002"), "its scan")
    assert_fully_named(cairn)


def test_the_file_is_replaced_in_one_step(cairn):
    record_stripped(cairn, "-g")
    os.rename(TRACE, "target")
    os.symlink("target", TRACE)
    os.chmod("target", 0o640)
    before = Path("target").read_bytes()
    with open("target", "rb") as reader:
        cairn("symbolize", "--debug-dir", "unstripped")
        assert reader.read() == before
    assert os.path.islink(TRACE) and stat.S_IMODE(os.stat("target").st_mode) == 0o640
    assert not list(Path().glob(".cairn*"))
    assert_fully_named(cairn)


@pytest.mark.parametrize("change", [gzip.compress, lambda whole: whole[:-3]])
def test_a_compressed_or_cut_recording(cairn, change):
    record_stripped(cairn, "-g")
    Path(TRACE).write_bytes(change(Path(TRACE).read_bytes()))
    cairn("symbolize", "--debug-dir", "unstripped")
    assert_fully_named(cairn)


def test_a_failure_leaves_the_recording_as_it_was(cairn):
    record_stripped(cairn, "-g")
    os.mkdir("closed")
    path = shutil.move(TRACE, "closed")
    os.chmod(path, 0o444)
    os.chmod("closed", 0o555)
    before = Path(path).read_bytes()
    said = cairn("symbolize", path, "--debug-dir", "unstripped", status=2, **AS_USER).stderr
    os.chmod("closed", 0o755)
    assert "it is unchanged" in said and Path(path).read_bytes() == before
    assert "missing" in cairn("symbolize", path, "--debug-dir", "missing", status=2).stderr


def test_a_recording_that_is_under_way_is_refused(cairn, spawn):
    recorder = spawn([cairn.path, "record", "--heap", "--", "sh", "-c", "echo started; read line"])
    await_words(recorder.stdout, "started")
    assert "still being written" in cairn("symbolize", status=2).stderr
    recorder.communicate("\n", PATIENCE_S)
