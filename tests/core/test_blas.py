"""BLAS stays on one thread for every thread of mottle's, and the user's setting comes back."""

import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from threadpoolctl import threadpool_limits

from mottle._core import threads
from mottle.parallel import Pool, serial_blas

USERS = 3
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


class PerThreadLibrary(threading.local):
    """Stands in for MKL, or for OpenBLAS on OpenMP."""

    num_threads, threading_layer = USERS, "openmp"

    def set_num_threads(self, threads):
        self.num_threads = threads


def settings(_=None):
    libraries = [library for some in threads._blas_libraries() for library in some]
    return {library.num_threads for library in libraries if library.threading_layer != "disabled"}


@pytest.fixture(autouse=True)
def users_setting():
    """Made on the main thread, which threadpoolctl 3.8 then takes for the only one that may change it."""
    threads._blas_libraries()
    with threadpool_limits(USERS, "blas"):
        yield


@pytest.fixture(params=["installed", "per thread"])
def any_library(request, monkeypatch):
    if request.param == "per thread":
        libraries = [], [PerThreadLibrary()]
        monkeypatch.setattr(threads, "_blas_libraries", lambda: libraries)


@contextmanager
def other_thread():
    """Runs functions, one after another, on one thread that is not this one."""
    with ThreadPoolExecutor(1) as executor:
        yield lambda function, *arguments: executor.submit(function, *arguments).result()


@pytest.mark.parametrize("first_to_leave", [0, 1])
def test_overlapping_threads_stay_serial_and_restore_the_setting(any_library, first_to_leave):
    with other_thread() as one, other_thread() as other:
        blocks = [(one, serial_blas()), (other, serial_blas())]
        for on_thread, block in blocks:
            on_thread(block.__enter__)
        for on_thread, block in blocks[::-1] if first_to_leave else blocks:
            assert on_thread(settings) == {1}
            on_thread(block.__exit__, None, None, None)
        assert one(settings) == other(settings) == settings() == {USERS}


def test_workers_are_serial_on_mottles_threads_and_on_the_users(any_library):
    with ThreadPoolExecutor(2) as executor:
        for pool in (Pool(2), Pool(2, executor)):
            assert list(pool.map(settings, range(20))) == [{1}] * 20
        assert executor.submit(settings).result() == settings() == {USERS}


def test_an_error_restores_the_setting(any_library):
    with pytest.raises(KeyError), serial_blas(), serial_blas():
        raise KeyError
    assert settings() == {USERS}


def test_a_setting_that_the_user_makes_meanwhile_is_kept():
    with serial_blas():
        threadpool_limits(2, "blas")
    assert settings() == {2}


@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_during_another_threads_work_has_the_users_setting():
    def work():
        assert settings() == {USERS}

    with other_thread() as on_thread:
        on_thread((block := serial_blas()).__enter__)
        (child := multiprocessing.get_context("fork").Process(target=work)).start()
        on_thread(block.__exit__, None, None, None)
    child.join(60)
    child.kill()
    assert child.exitcode == 0


FORKING = """
import faulthandler, os, sys, threading
import numpy as np
import mottle

pictures = list(np.random.default_rng(0).integers(0, 256, (24, 64, 64), np.uint8))
model = mottle.train(pictures, ["a", "b"] * 12, features="covariance", classifier="ridge").model
work = {
    "predict": lambda: model.predict(pictures).probabilities,
    "extract": lambda: mottle.extract(pictures, "covariance+hog:pca=20", workers=1),
    "similar": lambda: mottle.similar(pictures[0], pictures, features="covariance").distances,
}[sys.argv[1]]
expected, answers = work(), []
faulthandler.dump_traceback_later(60, exit=True)
thread = threading.Thread(target=lambda: answers.extend(work() for _ in range(20)))
thread.start()
while thread.is_alive():
    if not (child := os.fork()):
        os._exit(0)
    os.waitpid(child, 0)
np.testing.assert_array_equal(answers, [expected] * 20)
"""


@needs_fork
@pytest.mark.parametrize("task", ["predict", "extract", "similar"])
def test_a_second_thread_gets_the_same_answers_while_the_first_forks(task):
    done = subprocess.run([sys.executable, "-c", FORKING, task], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
