"""Calls from several threads, and after a fork."""

import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numba.core.compiler_lock import global_compiler_lock

import mottle
from mottle import parallel
from mottle._core import threads
from mottle.errors import OptionError
from mottle.features.spec import Block
from mottle.images.slides import pyramid
from tests.pictures import textures
from tests.samples import MAKERS, STORED, answers

LOCKS = {
    "slide tiles": lambda: pyramid._tiles._lock,
    "blas": lambda: threads._blas_lock,
    "compiler": lambda: global_compiler_lock,
    "cached property": lambda: getattr(Block.length, "lock", threading.Lock()),
}


def trained(classifier="ridge"):
    model = mottle.train(*textures(4), features="lbp:sqrt", classifier=classifier).model
    return model.predict(textures(1, first=9)[0]).probabilities


def test_threads_get_the_answers_of_one():
    files, classifiers = [STORED / name for name in MAKERS] * 2, ["ridge", "svm", "linear-svm"] * 2
    with ThreadPoolExecutor(4) as threads:
        answered, probabilities = threads.map(answers, files), threads.map(trained, classifiers)
    assert list(answered) == [answers(file) for file in files]
    np.testing.assert_allclose(list(probabilities), list(map(trained, classifiers)), atol=1e-4)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("name", LOCKS)
def test_a_child_works_though_another_thread_held_a_lock_at_the_fork(name):
    expected, held, forked = trained(), threading.Event(), threading.Event()

    def hold():
        with LOCKS[name]():
            held.set()
            forked.wait(0.2)

    def work():
        with LOCKS[name]():
            pass
        np.testing.assert_allclose(trained(), expected, atol=1e-4)

    threading.Thread(target=hold).start()
    held.wait()
    (child := multiprocessing.get_context("fork").Process(target=work)).start()
    forked.set()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.parametrize("workers", [0, -1, 1.5, "2", True])
def test_workers_are_a_positive_whole_number(workers):
    with pytest.raises(OptionError, match="workers"):
        parallel.Pool(workers)
