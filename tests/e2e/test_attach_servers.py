"""Real servers, attached to under load from their own clients, fail no request."""
import os
import re
import signal
import socket
import sys
from pathlib import Path

import pytest

from support.attaching import MIB, finish, start_recording, tell
from support.cairn import total_in
from support.paths import PROGRAMS, missing, tool
from support.processes import AS_USER, NOBODY, children, needs_root, run, wait_until

pytestmark = [needs_root, pytest.mark.plain]

NGINX_CONFIG = """
daemon off; worker_processes 2; user nobody nogroup; pid nginx.pid; error_log error.log;
events {{}}
http {{
    access_log off; client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    server {{ listen 127.0.0.1:{port}; root {root}; gzip on; }}
}}"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def record_until(cairn, spawn, pid, *wanted):
    """Attaches twice, and records until each (metric, function) has shown."""
    cairn.record("-d", "100ms", "-p", pid)
    record = start_recording(cairn, spawn, "-p", pid)
    for metric, function in wanted:
        wait_until(lambda: cairn.total_so_far(metric, function), function)
    return record


def test_nginx_and_its_workers(cairn, spawn, folder):
    port = free_port()
    Path("index.html").write_text(" ".join(map(str, range(5000))))
    Path("nginx.conf").write_text(NGINX_CONFIG.format(port=port, root=folder))
    master = spawn([tool("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "error.log"])
    wait_until(lambda: len(children(master.pid)) == 2, "the workers")
    workers = set(children(master.pid))
    load = spawn([tool("wrk"), "-t1", "-c4", "-d1h", "--timeout", "40s", "-H",
                  "Accept-Encoding: gzip", f"http://127.0.0.1:{port}/"])
    record = record_until(cairn, spawn, master.pid, ("allocated", "ngx_http_output_filter"),
                          ("cpu", "deflate"))
    assert "cannot attach" not in finish(record)
    load.send_signal(signal.SIGINT)
    summary = load.communicate()[0]
    assert "requests in" in summary and "errors" not in summary and "Non-2xx" not in summary
    assert set(children(master.pid)) == workers and not Path("error.log").read_text()
    assert {process["pid"] for process in cairn.json("allocated")["processes"]} & workers


def postgres_tool(name):
    found = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    return found[-1] if found else missing("PostgreSQL")


def test_postgresql(cairn, spawn, folder):
    os.mkdir("data")
    os.chown("data", NOBODY, NOBODY)
    run([postgres_tool("initdb"), "--no-sync", "--no-locale", "-U", "postgres", "data"], **AS_USER)
    server = spawn([postgres_tool("postgres"), "-D", "data", "-F", "-h", "", "-k", folder],
                   stderr=open("log", "w"), **AS_USER)
    env = {"PGHOST": folder, "PGUSER": "postgres"}
    wait_until(lambda: not run([postgres_tool("pg_isready")], status=None, env=env).returncode)
    Path("query").write_text("select sum(n) from generate_series(1, 20000) n")
    # One keeps its connection, and the other has a process forked for each query.
    loads = [spawn([postgres_tool("pgbench"), "-n", "-f", "query", "-T", "3600", *flags], env=env)
             for flags in ([], ["-C"])]
    session = spawn([postgres_tool("psql"), "-Atq"], env=env)
    backend = tell(session, "select pg_backend_pid();")
    record = record_until(cairn, spawn, server.pid, ("cpu", "standard_ExecutorRun"))
    for number in range(20):
        assert tell(session, f"prepare kept{number} as select '{'x' * 100000}'; select 1;") == "1"
    finish(record)
    assert cairn.total("live", "PrepareQuery", "--pid", backend) >= MIB
    assert [load.poll() for load in loads] == [None, None]
    assert not re.search("ERROR|FATAL: (?! the database system is starting)|terminated",
                         Path("log").read_text())
    # A fast shutdown frees its shared memory.
    server.send_signal(signal.SIGINT)
    assert server.wait() == 0


def test_a_python_server(cairn, spawn):
    server = spawn([sys.executable, PROGRAMS / "attach_server.py"])
    load = spawn([tool("wrk"), "-t1", "-c2", "-d1h", "--timeout", "40s",
                  f"http://127.0.0.1:{int(server.stdout.readline())}/"])
    record = record_until(cairn, spawn, server.pid, ("live", "PyByteArray_Resize"),
                          ("cpu", "deflate"))
    finish(record)
    load.send_signal(signal.SIGINT)
    summary = load.communicate()[0]
    assert "requests in" in summary and "errors" not in summary and "Non-2xx" not in summary
    assert total_in(cairn.folded("live"), "PyByteArray_Resize") >= 8192 and server.poll() is None
