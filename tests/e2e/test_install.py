"""What people get: the packages, `cmake --install`, and a build from a fresh clone."""
import os
import shlex
import shutil
from pathlib import Path

import pytest

from support.cairn import total_in
from support.paths import BUILD, PROGRAMS, ROOT, missing, tool
from support.processes import AS_USER, run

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


def pack(kind):
    run(["cpack", "--config", BUILD / "CPackConfig.cmake", "-G", kind, "-B", os.getcwd()],
        timeout=BUILD_TIMEOUT_S, umask=0o022)
    return next(Path().glob("cairn[-_]*"))


def test_the_debian_package(folder, program):
    dpkg_deb = tool("dpkg-deb")
    package = pack("DEB")
    needs = run([dpkg_deb, "--field", package, "Depends"]).stdout
    assert "libdw" in needs and "libprotobuf-c" in needs
    run([dpkg_deb, "--extract", package, "new root"])
    assert_complete(folder / "new root/usr", program, "/usr")


def test_the_tarball_works_wherever_it_is_unpacked(folder, program):
    prefix = folder / "my tools"
    prefix.mkdir()
    run(["tar", "-xf", pack("TGZ"), "--strip-components=1", "-C", prefix])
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
    if not (ROOT / ".git").exists():
        missing("a git checkout")
    clone = folder / "my clone"
    run(["git", "-c", "safe.directory=*", "clone", "--depth=1", ROOT.as_uri(), clone], umask=0o022)
    run([clone / "dev", "build"], timeout=BUILD_TIMEOUT_S, umask=0o022)
    assert_an_ordinary_user_can_profile(clone / "build/cairn", program)
