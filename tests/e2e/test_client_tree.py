"""Processes stay profiled however they confine themselves; one that cannot be is reported."""
import os
import shutil
import signal
import socket
from pathlib import Path

import pytest

from support.cairn import total_in
from support.paths import tool
from support.processes import AS_USER, children, needs_root, run, wait_until

WITH_ROOT = ["setuid", "chroot", "private-tmp", "private-network", "private-users",
             "private-tmp private-network", "private-network setuid", "chroot setuid clearenv"]
WITHOUT_ROOT = ["undumpable", "clearenv", "no-ptrace"]
CONFINEMENTS = [*(pytest.param(ways, marks=needs_root) for ways in WITH_ROOT), *WITHOUT_ROOT]

NGINX_CONFIG = """
daemon {daemon};
user nobody nogroup;
worker_processes 2;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    server {{ listen unix:{folder}/http.sock; location / {{ return 200 "hello"; }} }}
}}
"""


@pytest.fixture
def confined(program):
    """A copy that stays in reach when /tmp is covered."""
    shutil.copy(program("confined.c"), ".")
    return "./confined"


def leaks(cairn):
    live = cairn.folded("live")
    return [total_in(live, function) for function in ("in_process", "in_thread", "in_child")]


def record(cairn, *command, **options):
    return cairn.record("-q", "--heap", "--exact", *command, **options).stderr


@pytest.mark.parametrize("ways", CONFINEMENTS)
def test_a_confined_process_and_its_child_stay_profiled(cairn, confined, ways):
    assert not record(cairn, confined, *ways.split())
    assert leaks(cairn) == [1000] * 3
    quality = cairn.json("live")["quality"]
    assert quality["complete_stacks"] == quality["samples"]


@pytest.mark.parametrize("ways", WITHOUT_ROOT)
def test_the_same_for_an_ordinary_user(cairn, confined, ways):
    assert not record(cairn, confined, ways, **AS_USER)
    assert leaks(cairn) == [1000] * 3


@pytest.mark.parametrize("ways", [*(pytest.param(ways, marks=needs_root) for ways in WITH_ROOT
                                    if "chroot" not in ways and "tmp" not in ways), *WITHOUT_ROOT])
def test_a_program_that_is_run_in_confinement_is_profiled(cairn, confined, ways):
    assert not record(cairn, confined, *ways.split(), "--", confined)
    assert leaks(cairn) == [1000] * 3


@needs_root
def test_a_program_that_is_run_with_a_private_tmp_is_profiled(cairn, confined):
    # The tests' copy of cairn is in /tmp itself, so this one is put outside.
    script = ('mount -t tmpfs none /mnt && cp "$1" "$2" /mnt && shift 2 && '
              'exec /mnt/cairn record -q --heap --exact "$@"')
    done = run(["unshare", "-m", "sh", "-c", script, "-", cairn.path, cairn.library,
                confined, "private-tmp", "private-network", "clearenv", "--", confined])
    assert not done.stderr and leaks(cairn) == [1000] * 3


@needs_root
def test_a_new_pid_namespace_is_followed(cairn, confined):
    assert not record(cairn, "unshare", "-pf", "--mount-proc", confined)
    assert leaks(cairn) == [1000] * 3


@pytest.mark.parametrize("ways, words", [
    ("no-sockets", "seccomp filter"),
    ("no-descriptors", "too many open files"),
    pytest.param("private-network chroot", "out of its reach", marks=needs_root),
])
def test_a_child_that_cannot_be_followed_is_reported(cairn, confined, ways, words):
    warnings = record(cairn, confined, *ways.split())
    assert "was not profiled" in warnings and words in warnings
    assert leaks(cairn) == [1000, 1000, 0]


@pytest.mark.parametrize("ways, words", [
    ("no-sockets", "seccomp filter"),
    pytest.param("private-tmp", "cannot read libcairn.so", marks=needs_root),
])
def test_a_program_that_cannot_be_followed_is_reported(cairn, confined, ways, words):
    warnings = record(cairn, confined, *ways.split(), "--", confined)
    assert "was not profiled" in warnings and words in warnings and "ld.so" not in warnings


def test_a_static_program_is_reported_and_what_it_runs_is_followed(cairn, confined, program):
    static = program("confined.c", "-static")
    warnings = record(cairn, "env", "-i", "sh", "-c", f"{static}; {static} -- {confined}")
    assert "statically linked" in warnings
    assert leaks(cairn) == [1000] * 3


def test_a_program_finds_the_environment_that_it_was_given(cairn):
    done = cairn.record("-q", "--heap", "env", "-i", "A=1", "sh", "-c", "exec env -i B=2 env")
    assert done.stdout == "B=2\n"


def fetch(path):
    with socket.socket(socket.AF_UNIX) as connection:
        if connection.connect_ex(path):
            return False
        connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
        return connection.makefile("rb").read().endswith(b"hello")


@needs_root
@pytest.mark.parametrize("daemon", ["on", "off"])
def test_nginx_started_as_root(cairn, spawn, folder, daemon):
    Path("nginx.conf").write_text(NGINX_CONFIG.format(daemon=daemon, folder=folder))
    recorder = spawn([cairn.path, "record", "-q", "--heap", "--exact", tool("nginx"), "-p", folder,
                      "-c", "nginx.conf", "-e", "error.log"])
    pid_file = Path("nginx.pid")
    master = int(wait_until(lambda: pid_file.exists() and pid_file.read_text().strip()))
    try:
        wait_until(lambda: len(children(master)) == 2, "the workers")
        workers = children(master)
        assert all(fetch(str(folder / "http.sock")) for _ in range(200))
    finally:
        os.kill(master, signal.SIGTERM)
    assert recorder.wait() == 0 and "not profiled" not in recorder.stderr.read()
    requests = sum(cairn.total("alloc-count", "ngx_http_create_request", "--pid", worker)
                   for worker in workers)
    assert requests >= 200 and requests % 200 == 0
    quality = cairn.json("allocated")["quality"]
    assert quality["complete_stacks"] == quality["samples"] and quality["lost"] == 0
