"""The command as a process: signals, and standard streams that are closed, full or a terminal."""

import os
import signal
import subprocess
import sys

import pytest

import mottle
from tests.pictures import save, texture
from tests.samples import STORED

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs signals, /dev/full and terminals")
MOTTLE = [sys.executable, "-m", "mottle"]
MODEL = STORED / "groups-plain.mottle"

# A command that never ends by itself, with a file half-written.
STUCK = """
import hashlib, pathlib, signal, time
from mottle._core.interrupts import run_and_exit
from mottle.io.atomic import atomically

def sleep():
    time.sleep(600)

def long_call():
    hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)

def swallow():
    while True:
        try:
            sleep()
        except KeyboardInterrupt:
            pass

def disguise():
    try:
        sleep()
    except KeyboardInterrupt:
        raise ImportError("initialisation failed")

def command():
    with atomically("out.csv") as temporary:
        temporary.write_text("half")
        print(flush=True)
        {work}()

signal.signal(signal.SIGINT, signal.default_int_handler)
run_and_exit(command)
"""


def shell(line, *arguments, **variables):
    """Run a line in which "$@" is mottle with some arguments."""
    command = ["sh", "-c", line, "sh", *MOTTLE, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, env=os.environ | variables, timeout=120)


@pytest.mark.parametrize("work", ["sleep", "long_call", "swallow", "disguise"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_any_work_and_leaves_the_old_output(tmp_path, work, number):
    (tmp_path / "out.csv").write_text("old")
    script = [sys.executable, "-c", STUCK.format(work=work)]
    with subprocess.Popen(script, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):  # Meanwhile it gets into the work.
                process.wait(0.1)
            process.send_signal(number)
            assert process.wait(60) == 130
        finally:
            process.kill()
        assert process.stderr.read() == b"Interrupted.\n"
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("out.csv", "old")]


@pytest.mark.parametrize("redirection", [">/dev/full", ">&-"])
def test_output_that_cannot_be_written_is_a_failure(redirection):
    done = shell(f'"$@" {redirection}', "info", MODEL)
    assert done.returncode == 1
    assert done.stderr.startswith(b"Error: cannot write to standard output") and done.stderr.count(b"\n") == 1


@pytest.mark.parametrize("redirection", ["2>/dev/full", "2>&-"])
def test_lost_messages_spoil_neither_the_table_nor_the_status(tmp_path, redirection):
    save(tmp_path / "good.png", texture("grain", 0))
    (tmp_path / "bad.png").write_bytes(b"\x89PNG")
    done = shell(f'"$@" {redirection}', "predict", MODEL, tmp_path)
    assert done.returncode == 3
    assert done.stdout.startswith(b"path,") and done.stdout.count(b"\n") == 2


def test_a_reader_that_has_left_is_no_failure():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*MOTTLE, "info", MODEL], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_names_come_out_whole_in_an_ascii_locale(tmp_path):
    for name in ("é.png".encode(), b"\xff.png"):
        picture = save(tmp_path / os.fsdecode(name), texture("grain", 0))
    mottle.match({"木": picture, "b": texture("blobs", 0)}, features="lbp").save(
        model := tmp_path / "m.mottle"
    )
    done = shell('"$@"', "predict", model, tmp_path, LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    assert "é.png,木".encode() in done.stdout and b"\xff.png," + "木".encode() in done.stdout


def test_pillows_warnings_about_metadata_are_not_shown(tmp_path):
    cut_short = b"Exif\0\0II*\0\x08\0\0\0\x05\0\x12\x01"
    done = shell('"$@"', "predict", MODEL, save(tmp_path / "a.jpg", texture("grain", 0), exif=cut_short))
    assert done.returncode == 0 and b"Warning" not in done.stderr


def test_a_terminal_gets_a_bar_and_its_cursor_back(tmp_path):
    save(tmp_path / "a.png", texture("grain", 0))
    ours, theirs = os.openpty()
    with subprocess.Popen(
        [*MOTTLE, "predict", MODEL, tmp_path], stdout=theirs, stderr=theirs, env={"TERM": "xterm"}
    ) as process:
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
            while True:
                shown += terminal.read(4096)
    assert process.returncode == 0
    assert (
        0
        <= shown.rindex(b"\x1b[?25l")
        < shown.index(b"0/1")
        < shown.rindex(b"\x1b[?25h")
        < shown.index(b"path  ")
    )


def test_help_loads_no_numerical_library():
    done = shell('"$@"', "--help", PYTHONPROFILEIMPORTTIME="1")
    assert b"Usage" in done.stdout and b"cyclopts" in done.stderr and b" numpy\n" not in done.stderr


def test_completion_knows_commands_and_options(tmp_path):
    assert (
        shell(
            '"$@"', "--install-completion", "--shell", "bash", HOME=str(tmp_path), XDG_DATA_HOME=""
        ).returncode
        == 0
    )
    [script] = tmp_path.rglob("mottle")
    for words, expected in [
        ("mottle pre", "predict"),
        ("mottle faces enr", "enroll"),
        ("mottle train --cla", "--classifier"),
    ]:
        asking = (
            f'. {script}; COMP_WORDS=({words}); COMP_CWORD={words.count(" ")}; _mottle; echo "$COMPREPLY"'
        )
        assert subprocess.check_output(["bash", "-c", asking], text=True).strip() == expected
