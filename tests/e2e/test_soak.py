"""Other projects' programs and test suites under cairn, and a long recording. Run by ./dev soak."""
import os
import re
import statistics
import time
from pathlib import Path

import pytest

from support.paths import CACHE, PROGRAMS, tool
from support.processes import run, status_number, wait_until

pytestmark = [pytest.mark.soak, pytest.mark.plain]

HOUR_S = 3600
NODE_SCRIPT = """
const {Worker} = require('worker_threads'), {spawnSync} = require('child_process');
const work = `let n = 0; for (let i = 0; i < 300; i++) {
  const rows = Array.from({length: 5000}, (_, k) => ({k, name: 'row-' + k * i}));
  n += require('zlib').gzipSync(JSON.stringify(rows)).length; }`;
new Worker(work, {eval: true}).on('exit', code =>
  console.log(eval(work + ';n'), code, spawnSync('sh', ['-c', 'exit 3']).status));
"""


def verdicts(output):
    return sorted(re.findall(r"^(test\w+ \(.*?\)).* \.\.\. (ok|FAIL|ERROR|skipped)", output, re.M))


@pytest.mark.parametrize("suite", ["threading", "subprocess", "signal", "os", "ctypes"])
def test_cpythons_own_tests_end_as_they_do_without_cairn(cairn, suite):
    command = ["/usr/bin/python3", "-m", "test", "-v", f"test_{suite}"]
    options = {"status": None, "timeout": HOUR_S, "env": {"PYTHONMALLOC": "malloc"}}
    bare = run(command, **options)
    recorded = cairn.record("-q", *command, **options)
    assert len(verdicts(bare.stdout)) > 20
    assert verdicts(recorded.stdout) == verdicts(bare.stdout)
    assert recorded.returncode == bare.returncode and cairn.json("allocated")["total"] > 0


def node():
    return [tool("node"), "-e", NODE_SCRIPT]


def jvm():
    return [tool("java"), PROGRAMS / "SoakJvm.java"]


def go():
    run([tool("go"), "build", "-o", "go-program", PROGRAMS / "soak_go.go"], timeout=HOUR_S,
        env={"GOCACHE": CACHE / "go"})
    return ["./go-program"]


def rust():
    run([tool("rustc"), "-O", "-g", "--edition=2021", PROGRAMS / "soak_rust.rs"], timeout=HOUR_S)
    return ["./soak_rust"]


@pytest.mark.parametrize("mode", [[], ["--exact"]])
@pytest.mark.parametrize("build", [node, jvm, go, rust])
def test_other_runtimes_print_what_they_do_without_cairn(cairn, build, mode):
    command = build()
    expected = run(command, timeout=HOUR_S).stdout
    assert expected and cairn.record("-q", *mode, *command, timeout=HOUR_S).stdout == expected
    assert cairn.json("allocated")["total"] > 0 and cairn.json("cpu")["total"] > 0


def test_the_engine_stays_flat_beside_a_busy_server(cairn, spawn):
    seconds = float(os.environ.get("CAIRN_SOAK_MINUTES", 20)) * 60
    record = spawn([cairn.path, "record", "-q", tool("redis-server"), "--port", "0", "--save", "",
                    "--unixsocket", "redis.sock", "--logfile", "log", "--maxmemory", "50mb",
                    "--maxmemory-policy", "allkeys-lru"])
    wait_until(Path("redis.sock").exists)
    readings, end = [], time.monotonic() + seconds
    while time.monotonic() < end:
        run([tool("redis-benchmark"), "-s", "redis.sock", "-q", "-n", "100000", "-P", "8", "-r",
             "1000000", "-d", "200", "-t", "set,get,incr"])
        readings.append(status_number(record.pid, "RssAnon"))
    record.terminate()
    assert record.wait() == 0
    quarter = len(readings) // 4
    early, late = (statistics.median(readings[at:at + quarter]) for at in (quarter, 3 * quarter))
    print(f"engine memory: {early:.0f} KiB in the second quarter, {late:.0f} KiB in the last")
    assert late <= early * 1.1 + 1024
    assert cairn.json("allocated")["quality"]["lost"] == 0
