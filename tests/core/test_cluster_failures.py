"""A cluster that cannot finish the work ends the run. Its scheduler and workers are threads, on loopback."""

import copy
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import dask.config
import numpy as np
import pytest
from distributed import Client, LocalCluster

import mottle
from mottle._core import cluster as watching
from mottle.errors import MottleError
from mottle.parallel import Pool
from tests.pictures import textures

PICTURES = textures(4)[0]


@pytest.fixture(autouse=True)
def little_patience(monkeypatch):
    monkeypatch.setattr(watching, "_POLL_SECONDS", 0.02)
    monkeypatch.setattr(watching, "_WORKER_TIMEOUT", "0.3 seconds")


@pytest.fixture
def cluster():
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, threads_per_worker=1, processes=False, **options) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(params=["executor", "scheduler"])
def run(request, cluster, client):
    """Calls a function with an executor, made as in Python or as on the command line."""

    def run(function):
        if request.param == "executor":
            return function(client.get_executor())
        with watching.connected(cluster.scheduler_address) as (executor, _):
            return function(executor)

    return run


def extract(executor):
    return mottle.extract(PICTURES, "lbp", executor=executor)


def scale(cluster, client, count):
    cluster.scale(count)
    deadline = time.monotonic() + 60
    while len(client.nthreads()) != count:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def as_another_version(server):
    versions = copy.deepcopy(server.handlers["versions"]())
    versions["packages"]["distributed"] = "2020.1.0"
    server.handlers["versions"] = lambda packages=None: versions


def test_no_worker_ever_joins(run, caplog):
    with pytest.raises(MottleError, match=r"has had no worker for 0\.3 seconds"):
        run(extract)
    assert caplog.text.count("Waiting up to 0.3 seconds") == 1


def test_every_worker_leaves_during_a_run(run, cluster, client):
    def items():
        yield from range(10)
        scale(cluster, client, 0)
        yield from range(10, 20)

    scale(cluster, client, 1)
    with pytest.raises(MottleError, match="has had no worker"):
        run(lambda executor: list(Pool(1, executor).map(abs, items())))


def test_a_worker_that_comes_back_finishes_the_run(run, cluster, client):
    def items():
        yield from range(10)
        scale(cluster, client, 0)
        threading.Timer(0.6, cluster.scale, [1]).start()
        yield from range(10, 20)

    scale(cluster, client, 1)
    with dask.config.set({"distributed.scheduler.no-workers-timeout": "1h"}):
        assert run(lambda executor: list(Pool(1, executor).map(abs, items()))) == list(range(20))


def test_a_result_is_kept_if_its_worker_leaves_as_it_arrives(run, cluster, client, monkeypatch):
    gather = Client._gather

    async def gather_and_lose(self, futures, *arguments, **options):
        results = await gather(self, futures, *arguments, **options)
        self._handle_lost_data(futures[0].key)
        return results

    scale(cluster, client, 1)
    monkeypatch.setattr(Client, "_gather", gather_and_lose)
    assert run(lambda executor: list(Pool(1, executor).map(abs, range(3)))) == [0, 1, 2]


def test_a_batch_queue_may_be_slow(run, cluster, client, monkeypatch, caplog):
    monkeypatch.setattr(LocalCluster, "requested", {"job"})
    monkeypatch.setattr(Client, "get_metadata", lambda *_: {"type": "dask_jobqueue.slurm.SLURMCluster"})
    with ThreadPoolExecutor(1) as thread:
        rows = thread.submit(run, extract)
        time.sleep(0.8)
        cluster.scale(1)
    np.testing.assert_array_equal(rows.result(), extract(None))
    assert "Waiting up to 24 hours" in caplog.text


def test_jobs_that_ran_and_ended_are_not_waited_for(cluster, client, monkeypatch):
    """A manager goes on listing a job of several workers as requested."""

    def items():
        scale(cluster, client, 0)
        yield from range(5)

    scale(cluster, client, 1)
    while not cluster.observed:
        time.sleep(0.01)
    monkeypatch.setattr(LocalCluster, "requested", cluster.observed)
    monkeypatch.setattr(watching, "_QUEUE_TIMEOUT", "9 seconds")
    with pytest.raises(MottleError, match=r"no worker for 0\.3 seconds"):
        list(Pool(1, client.get_executor()).map(abs, items()))


def test_an_adaptive_cluster_starts_from_no_workers(cluster, client):
    cluster.adapt(minimum=0, maximum=1, interval="0.6s")
    np.testing.assert_array_equal(extract(client.get_executor()), extract(None))


@pytest.mark.parametrize("role", ["worker", "scheduler"])
def test_another_version_of_dask_is_named(run, cluster, client, role):
    scale(cluster, client, 1)
    as_another_version(cluster.workers[0] if role == "worker" else cluster.scheduler)
    with pytest.raises(MottleError, match=rf"the {role} .* has Dask 2020\.1\.0"):
        run(extract)


def test_an_error_in_a_task_is_the_callers(run, cluster, client):
    scale(cluster, client, 1)
    with pytest.raises(ValueError, match="invalid literal"):
        run(lambda executor: list(Pool(1, executor).map(int, ["x"])))
