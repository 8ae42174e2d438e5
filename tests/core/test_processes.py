"""Helper processes: when they start, and that nothing but the speed shows them."""

import os
import pickle
import signal
import subprocess
import sys
import time
from functools import partial
from itertools import count
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from PIL import Image

import mottle
from mottle._core import machine, processes
from mottle.features.presets import PRESETS
from mottle.features.recipe import Recipe
from mottle.features.worker import describe_sources
from mottle.images.sources import Source
from tests.pictures import textures

WHERE = partial(eval, "__import__('os').getpid()", None)
"""From an empty dict to the process that was given it. As globals, it would gain what may not pickle."""


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture(scope="module")
def offloaded():
    """Wraps a function so that one running helper gets its calls."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MOTTLE_PROCESSES")
        patch.setattr(processes, "_IDLE_SECONDS", 600)
        patch.setattr(processes, "helpers", helpers := processes._Helpers())
        with patch.context() as once:
            once.setattr(helpers, "is_due", lambda *_: True)
            assert processes.offloadable(WHERE, 1)({}) == os.getpid()
        wait_for(lambda: helpers.idle)
        yield partial(processes.offloadable, most=1)
        for process in helpers.idle:
            process.kill()


def test_a_helper_gives_the_threads_rows_and_faults(offloaded, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pixels = np.random.default_rng(0).integers(0, 256, (40, 50, 3), np.uint8)
    Image.fromarray(pixels).save("a.png")
    here = tmp_path.relative_to(tmp_path)
    sources = [Source("a", here / "a.png"), Source("b", here / "absent.png"), Source("#0", pixels[5:])]
    describe = partial(describe_sources, Recipe.of("mean-rgb:size=8"), fingerprints=True)
    expected, faults = describe(sources)
    with monkeypatch.context() as patch:
        patch.setattr("mottle.features.worker._Worker", None)  # So only the helper can succeed.
        chunk, same_faults = offloaded(describe)(sources)
    assert same_faults == faults and list(faults) == [1]
    for ours, theirs in zip(chunk, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_tasks_give_the_same_with_a_helper(offloaded, monkeypatch):
    pictures, labels = textures(3)

    def answers(workers):
        model = mottle.train(pictures, labels, features="lbp", augment="rotate", workers=workers).model
        matches = mottle.match(pictures[::3], pictures, labels=labels[::3], workers=workers)
        return model.predict(pictures).probabilities, matches.probabilities

    helped, ask = set(), processes.helpers.ask

    def spy(request):
        if answer := ask(request):
            helped.add(pickle.loads(pickle.loads(request())[1]).func.__name__)
        return answer

    monkeypatch.setattr(processes.helpers, "ask", spy)
    monkeypatch.setattr("mottle.parallel.cores", lambda: 2)
    for ours, theirs in zip(answers(2), answers(1), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
    assert helped == {"describe_sources", "_describe_copies", "_copy_rows"}


def test_what_raises_or_warns_in_a_helper_does_so_here(offloaded):
    with pytest.raises(ValueError, match="invalid literal"):
        offloaded(int)("x")
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        assert offloaded(partial(eval, "__import__('numpy').log(0)"))({}) == -np.inf
    assert offloaded(WHERE)({}) != os.getpid()


def test_only_mottles_own_code_goes_to_a_helper(offloaded):
    assert offloaded(lambda _: os.getpid())({}) == os.getpid()
    recipe = Recipe.of("+".join(PRESETS))
    assert processes._packed(partial(describe_sources, recipe))
    assert not processes._packed(partial(describe_sources, recipe, transform=wait_for))


def test_the_work_of_a_lost_helper_is_done_by_the_thread(offloaded):
    helper = offloaded(WHERE)({})
    assert helper != os.getpid()
    os.kill(helper, signal.SIGTERM)
    wait_for(lambda: offloaded(WHERE)({}) == os.getpid())
    assert not processes.helpers.idle


@pytest.mark.parametrize(
    ("change", "is_due"),
    [
        ({}, True),
        ({"idle": 0}, False),
        ({"busy": 0.1}, False),
        ({"free": 2**29}, False),
        ({"waited": 0.001}, False),
    ],
)
def test_a_helper_is_due_only_when_threads_wait_for_the_gil_and_the_machine_has_room(
    monkeypatch, change, is_due
):
    rates = {"idle": 1, "busy": 1, "free": 2**33, "waited": 0.05} | change
    wall, idle, busy = (count(0, rate).__next__ for rate in (1, rates["idle"], rates["busy"]))
    monkeypatch.setattr(processes, "time", SimpleNamespace(monotonic=wall, process_time=busy))
    monkeypatch.setattr(processes, "idle_seconds", idle)
    monkeypatch.setattr(processes, "free_bytes", lambda: rates["free"])
    helpers = processes._Helpers()
    assert any(helpers.is_due(rates["waited"], 3) for _ in range(40)) == is_due


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_script_needs_no_guard_and_may_fork_and_its_helper_ends_when_it_is_killed(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import functools, os, signal, time\n"
        "signal.alarm(120)\n"
        "from mottle._core import processes\n"
        "open(__file__ + '.runs', 'a').write('x')\n"
        "due = iter([True])\n"
        "processes.helpers.is_due = lambda *_: next(due, False)\n"
        f"where = processes.offloadable(functools.partial(eval, *{WHERE.args!r}), 1)\n"
        "while where({}) == os.getpid(): time.sleep(0.01)\n"
        "if not (child := os.fork()): os._exit(where({}) != os.getpid())\n"
        "assert os.waitpid(child, 0)[1] == 0\n"
        "print(where({}), flush=True)\n"
        "time.sleep(60)\n"
    )
    env = os.environ | {"MOTTLE_PROCESSES": "", "PYTHONPATH": os.path.dirname(mottle.__path__[0])}  # noqa: PTH120
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, env=env) as parent:
        helper = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
    assert helper.pid != parent.pid

    def has_ended():
        try:
            return helper.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(has_ended)
    assert (tmp_path / "script.py.runs").read_text() == "x"


@pytest.mark.parametrize(("setting", "quota"), [("150000 100000", 2), ("max 100000", None)])
def test_a_containers_quota_counts_in_whole_cores(tmp_path, monkeypatch, setting, quota):
    (tmp_path / "cpu.max").write_text(setting)
    monkeypatch.setattr(machine, "_CGROUP", tmp_path)
    assert machine._core_quota.__wrapped__() == quota
