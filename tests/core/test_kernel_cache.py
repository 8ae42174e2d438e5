"""Compiled kernels are kept wherever that is safe, and only while they are current."""

import os
import py_compile
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import mottle

PROBE = """
from mottle._numba.jit import kernel
from mottle.probe_middle import VALUE

@kernel
def value():
    return VALUE
"""


@pytest.fixture
def package(tmp_path):
    """A copy of mottle with a kernel whose constant comes from two imports away."""
    copy = tmp_path / "mottle"
    shutil.copytree(Path(mottle.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    (copy / "probe.py").write_text(PROBE)
    (copy / "probe_middle.py").write_text("from mottle.probe_far import (\n    VALUE,\n)\n")
    (copy / "probe_far.py").write_text("VALUE = 1\n")
    return copy


def probed(package, **variables):
    """The kernel's value in a new process, and whether it came from the cache."""
    script = "from mottle.probe import value; print(value(), len(value.func.stats.cache_hits))"
    environment = os.environ | {"NUMBA_CACHE_DIR": "", "NUMBA_BOUNDSCHECK": "0"} | variables
    printed = subprocess.check_output(
        [sys.executable, "-B", "-c", script], cwd=package.parent, env=environment
    )
    return tuple(map(int, printed.split()))


def test_a_kernel_is_compiled_again_only_if_it_would_differ(package):
    assert probed(package) == (1, False)
    (package / "_core" / "tags.py").write_text("# The kernel does not use this.")
    assert probed(package) == (1, True)
    (package / "probe_far.py").write_text("VALUE = 2\n")
    assert probed(package) == (2, False)
    [kept] = package.rglob("*.nbc")
    kept.write_bytes(kept.read_bytes()[:-100])
    assert probed(package) == (2, False)
    assert probed(package, NUMBA_BOUNDSCHECK="1") == (2, False)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a home and permissions as on Linux")
def test_a_read_only_install_uses_a_temporary_folder_only_if_it_is_private(package, tmp_path):
    (package / "__pycache__").touch()  # Unlike permissions, this stops root too.
    homeless = {"HOME": os.devnull, "XDG_CACHE_HOME": os.devnull, "TMPDIR": str(tmp_path)}
    assert probed(package, **homeless) == (1, False)
    assert probed(package, **homeless) == (1, True)
    (tmp_path / f"mottle-kernels-{os.getuid()}").chmod(0o777)
    assert probed(package, **homeless) == (1, False)


def test_a_kernel_runs_though_its_folder_is_lost_after_import(package):
    with (package / "probe.py").open("a") as probe:
        probe.write(
            "import os\nos.rmdir(value.func.stats.cache_path)\nopen(value.func.stats.cache_path, 'x').close()\n"
        )
    assert probed(package) == (1, False)


def test_a_kernel_runs_without_its_source(package, tmp_path):
    py_compile.compile(package / "probe.py", package / "probe.pyc")
    (package / "probe.py").unlink()
    assert probed(package, TMPDIR=str(tmp_path)) == (1, False)


def test_a_kernel_runs_as_python_when_numba_is_turned_off(package):
    command = [sys.executable, "-B", "-c", "from mottle.probe import value; print(value())"]
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    assert int(subprocess.check_output(command, cwd=package.parent, env=environment)) == 1
