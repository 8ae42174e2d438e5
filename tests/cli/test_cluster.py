"""Against a real scheduler and two worker processes, on loopback."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest
from distributed import Client

from tests.mapping.mosaics import mosaic, tiled
from tests.pictures import texture_folder

DASK = [sys.executable, "-m", "dask"]
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def cluster(folder):
    """Its working folder is not the client's, as on a real cluster."""
    folder.mkdir()
    file = folder / "scheduler.json"
    common = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        file,
    ]
    processes = [subprocess.Popen([*DASK, "scheduler", "--port", "0", *common], cwd=folder, **QUIET)]
    try:
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        worker = [*DASK, "worker", "--nthreads", "1", "--no-nanny", *common]
        processes += [subprocess.Popen(worker, cwd=folder, **QUIET) for _ in range(2)]
        address = json.loads(file.read_text())["address"]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            yield address, client, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def finished_tiles(folder):
    try:
        with closing(sqlite3.connect(f"file:{folder}/.mottle-work.sqlite?mode=ro", uri=True)) as connection:
            return connection.execute("SELECT count(*) FROM tiles").fetchone()[0]
    except sqlite3.OperationalError:
        return 0


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return tiled(
        tmp_path_factory.mktemp("large") / "a.tiff", np.tile(mosaic(), (24, 16)), compressionargs={"level": 1}
    )


def start_map(slide, folder, *more, streams=QUIET):
    command = [sys.executable, "-m", "mottle", "map", slide, "-k", "3", "--stride", "8", "-o", folder, *more]
    process = subprocess.Popen(
        command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **streams
    )
    wait_until(lambda: finished_tiles(folder) > 0 or process.poll() is not None)
    assert process.poll() is None
    return process


def test_a_cluster_gives_what_one_machine_does_even_if_a_worker_dies(mottle, tmp_path, large):
    texture_folder(Path("data"))
    with cluster(tmp_path / "cluster") as (address, client, workers):
        for command in (
            "features data -o {}.npz",
            "train data -o {}.npz --no-report",
            "group data -o {}.npz --no-report",
        ):
            name = command.split()[0]
            assert mottle(command.format(name)).status == 0
            assert mottle(command.format(f"{name}-remote"), "--scheduler", address).status == 0
            assert Path(f"{name}.npz").read_bytes() == Path(f"{name}-remote.npz").read_bytes()
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

        process = start_map(large, "remote", "--scheduler", address)
        workers[0].kill()
        assert process.wait(300) == 0
    assert mottle("map -k 3 --stride 8 -o local", large).status == 0
    for name in ("a.labels.tiff", "a.geojson", "areas.csv"):
        assert Path("local", name).read_bytes() == Path("remote", name).read_bytes()


def test_a_map_resumes_after_ctrl_c_and_after_a_kill(mottle, large):
    for folder, stop, status in (("interrupted", signal.SIGINT, 130), ("killed", signal.SIGKILL, -9)):
        process = start_map(large, folder, "--workers", "1")
        process.send_signal(stop)
        assert process.wait(60) == status
        assert "Going on from" in mottle(f"map -k 3 --stride 8 -o {folder}", large).err
    mottle("map -k 3 --stride 8 -o whole", large)
    assert (
        len({Path(folder, "a.labels.tiff").read_bytes() for folder in ("interrupted", "killed", "whole")})
        == 1
    )


def test_the_loss_of_every_worker_is_named_without_a_traceback(tmp_path, large, monkeypatch):
    with cluster(tmp_path / "cluster") as (address, _, workers):
        monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__NO_WORKERS_TIMEOUT", "1s")
        process = start_map(
            large, tmp_path / "out", "--scheduler", address, streams={"stderr": subprocess.PIPE}
        )
        for worker in workers:
            worker.kill()
        messages = process.communicate(timeout=60)[1].decode()
    assert process.returncode == 1
    assert "has had no worker for 1s" in messages
    assert "Traceback" not in messages


def test_a_lost_scheduler_is_named_without_a_traceback(tmp_path, large):
    with cluster(tmp_path / "cluster") as (address, client, _):
        scheduler = client.run_on_scheduler(os.getpid)
        client.close()
        process = start_map(
            large, tmp_path / "out", "--scheduler", address, streams={"stderr": subprocess.PIPE}
        )
        os.kill(scheduler, signal.SIGKILL)
        messages = process.communicate(timeout=60)[1].decode()
    assert process.returncode == 1
    assert "lost the Dask scheduler" in messages
    assert "Traceback" not in messages
