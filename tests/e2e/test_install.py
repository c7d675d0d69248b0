"""What people get: the packages, `cmake --install`, and a build from a fresh clone."""
import os
import shlex
import shutil
from pathlib import Path

import pytest

from support.cairn import total_in
from support.paths import BUILD, PROGRAMS, ROOT, missing, tool
from support.processes import AS_USER, needs_root, run

pytestmark = pytest.mark.plain

COMMANDS = ["record", "report", "diff", "symbolize", "daemon", "doctor"]
FILES = ["bin/cairn", "include/cairn.h", "lib/systemd/system/cairn.service",
         "lib/systemd/system/cairn.socket", "share/bash-completion/completions/cairn",
         "share/doc/cairn/README.md", "share/doc/cairn/copyright", "share/man/man1/cairn.1",
         *(f"share/man/man1/cairn-{command}.1" for command in COMMANDS)]
BUILD_TIMEOUT_S = 1500


def assert_an_ordinary_user_can_profile(cairn, program):
    work = Path("my work").resolve()
    work.mkdir()
    work.chmod(0o777)
    served = shutil.copy(program("served.c", "-D_GNU_SOURCE"), work)
    run([cairn, "record", "--exact", "--", served], input="hold 12\n", cwd=work, **AS_USER)
    report = run([cairn, "report", "-m", "live", "-f", "folded"], cwd=work, **AS_USER).stdout
    stacks = dict(line.rsplit(" ", 1) for line in report.splitlines())
    assert total_in({stack: int(size) for stack, size in stacks.items()}, "hold_blocks") == 12_000
    assert "served.c" in run([cairn, "report"], cwd=work, **AS_USER).stdout


def assert_complete(prefix, program, service_prefix):
    assert [name for name in FILES if not (prefix / name).stat().st_size] == []
    service = (prefix / "lib/systemd/system/cairn.service").read_text()
    assert f'ExecStart="{service_prefix}/bin/cairn" daemon' in service
    assert_an_ordinary_user_can_profile(prefix / "bin/cairn", program)


def pack(kind, folder):
    run(["cpack", "--config", BUILD / "CPackConfig.cmake", "-G", kind, "-B", folder],
        timeout=BUILD_TIMEOUT_S, umask=0o022)
    return next(folder.glob("cairn[-_]*"))


@pytest.fixture(scope="module")
def package(shared_folder):
    tool("dpkg-shlibdeps")
    return pack("DEB", shared_folder / "package")


def test_the_debian_package(package, folder, program):
    needs = run(["dpkg-deb", "--field", package, "Depends"]).stdout
    assert "libdw" in needs and "libprotobuf-c" in needs
    run(["dpkg-deb", "--extract", package, "new root"])
    assert_complete(folder / "new root/usr", program, "/usr")


@needs_root
def test_once_installed_everything_is_found_by_name(package):
    """The package is laid over /usr, in a mount namespace of the test's own."""
    run(["dpkg-deb", "--extract", package, "root"])
    script = """mount -t overlay none -o lowerdir=root/usr:/usr /usr
        cairn --version
        LD_PRELOAD=libcairn.so grep -o -m1 '/usr/lib/libcairn.so' /proc/self/maps
        pkg-config --modversion cairn
        man -w cairn-record
        source /usr/share/bash-completion/completions/cairn && complete -p cairn
        systemd-analyze verify --man=no cairn.service"""
    output = run(["unshare", "--mount", "bash", "-ec", script],
                 env={"PATH": "/usr/bin:/bin", "MANPATH": "/usr/share/man"}).stdout.splitlines()
    assert output[0] == "cairn " + output[2]


def test_the_tarball_works_wherever_it_is_unpacked(folder, program):
    prefix = folder / "my tools"
    prefix.mkdir()
    run(["tar", "-xf", pack("TGZ", folder), "--strip-components=1", "-C", prefix])
    assert_complete(prefix, program, "/usr/local")


def test_cmake_install_serves_pkg_config_and_cmake(folder, program):
    first, prefix = folder / "first place", folder / "my tools"
    run(["cmake", "--install", BUILD, "--prefix", first], umask=0o022)
    first.rename(prefix)
    assert_complete(prefix, program, first)

    shutil.copy(PROGRAMS / "served.c", folder)
    shutil.copy(PROGRAMS / "program.h", folder)
    found_in = next(prefix.rglob("cairn.pc")).parent
    flags = run(["pkg-config", "--cflags", "--libs", "cairn"], env={"PKG_CONFIG_PATH": found_in})
    run(["cc", "-D_GNU_SOURCE", "served.c", *shlex.split(flags.stdout)])
    Path("CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.22)
        project(user C)
        find_package(cairn 1.0 REQUIRED)
        add_executable(served served.c)
        target_compile_definitions(served PRIVATE _GNU_SOURCE)
        target_link_libraries(served cairn::cairn)""")
    run(["cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}"])
    run(["cmake", "--build", "build"])
    run(["build/served"], input="pool 1\n")


@pytest.mark.timeout(BUILD_TIMEOUT_S + 200)
def test_a_build_from_a_git_url(folder, program):
    """With clang, since the other tests run what gcc made."""
    if not (ROOT / ".git").exists():
        missing("a git checkout")
    clone = folder / "my clone"
    run(["git", "-c", "safe.directory=*", "clone", "--depth=1", ROOT.as_uri(), clone], umask=0o022)
    run([clone / "dev", "build"], env={"CC": tool("clang")}, timeout=BUILD_TIMEOUT_S, umask=0o022)
    assert_an_ordinary_user_can_profile(clone / "build/cairn", program)


def test_without_the_right_to_install_dev_prints_the_command(folder):
    """On a machine whose dpkg knows no package and whose sudo refuses."""
    tool("apt-get")
    shutil.copy(ROOT / "dev", folder)
    shutil.copytree(ROOT / "tools", "tools")
    Path("bin").mkdir()
    for name, status in ("dpkg-query", 0), ("sudo", 1), ("apt-cache", 0):
        Path("bin", name).write_text(f"#!/bin/sh\nexit {status}\n")
    run(["chmod", "-R", "a+rx", "dev", "tools", "bin"])
    result = run(["./dev", "build"], env={"PATH": f"{folder}/bin:{os.environ['PATH']}"}, status=1,
                 **AS_USER)
    [command] = [line for line in result.stderr.splitlines() if "apt-get install" in line]
    assert command.split()[0] == "sudo" and {"cmake", "libdw-dev"} <= set(command.split())
