import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import pytest
from distributed import LocalCluster

from plic_cli.batch.parts import budget
from plic_cli.batch.workers.cluster import Cluster
from plic_cli.errors import RunError
from tests.batch.helpers import ROOT, attempts, bands, contents, run, save, wait_for

pytestmark = pytest.mark.usefixtures("workplace")


def local_cluster(workers):
    port = "127.0.0.1:0"
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=port,
        worker_dashboard_address=port,
        scheduler_kwargs={"dashboard": False},
    )


def test_a_cluster_that_loses_a_worker_gives_the_same_bytes(request):
    for seed, stem in enumerate(["a", "b", "c-gated", "d", "e", "f"]):
        save(f"scans/{stem}.tif", seed)
    Path("scans/junk.tif").write_bytes(b"junk")

    def at_the_gate():
        return [int(pid) for name, pid, _ in attempts() if "gated" in name]

    with local_cluster(2) as cluster, ThreadPoolExecutor() as threads:
        running = threads.submit(run, scheduler=cluster.scheduler_address)
        wait_for(lambda: at_the_gate() or running.done())
        os.kill(at_the_gate()[0], signal.SIGKILL)
        Path("gate").touch()
        assert list(running.result().failures) == ["scans/junk.tif"]
    assert len(set(at_the_gate()) - {os.getpid()}) == 2
    request.getfixturevalue("without_workers")
    run(out="here")
    assert contents() == contents("here")


def test_an_unreachable_scheduler_ends_the_run(monkeypatch):
    monkeypatch.setattr("plic_cli.batch.workers.cluster.CONNECT_SECONDS", 0.3)
    save("scans/a.tif")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(RunError, match="cannot reach the scheduler"):
            run(scheduler=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")


def test_a_cluster_without_workers_ends_the_run(monkeypatch):
    monkeypatch.setattr("plic_cli.batch.workers.cluster.NO_WORKERS_SECONDS", 0.3)
    save("scans/a.tif")
    with local_cluster(0) as cluster, pytest.raises(RunError, match="has no workers"):
        run(scheduler=cluster.scheduler_address)


def test_a_scheduler_that_goes_away_ends_the_run_and_fails_no_image(monkeypatch):
    monkeypatch.setattr("plic_cli.batch.workers.cluster.CONNECT_SECONDS", 2)
    save("scans/a.tif")
    with ThreadPoolExecutor() as threads:
        with local_cluster(0) as cluster:
            running = threads.submit(run, scheduler=cluster.scheduler_address)
            wait_for(lambda: cluster.scheduler.tasks or running.done())
        with pytest.raises(RunError, match="cannot run jobs"):
            running.result()
    assert not contents()


def test_dask_prints_no_traceback():
    script = (
        "import logging, sys; from plic_cli.batch.workers.cluster import connect\n"
        "with connect(sys.argv[1], None):\n"
        "    for name in list(logging.root.manager.loggerDict):\n"
        "        if name.startswith(('distributed', 'tornado', 'asyncio')):\n"
        "            logging.getLogger(name).critical(name)"
    )
    with local_cluster(0) as cluster:
        command = [sys.executable, "-c", script, cluster.scheduler_address]
        assert not subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stderr


def test_a_result_that_never_comes_cannot_keep_the_process_alive():
    remote = Mock(result=lambda: threading.current_thread().daemon)
    remote.add_done_callback = lambda callback: callback(remote)
    cluster = Cluster(Mock(submit=Mock(return_value=remote)), "tcp://head", None)
    assert cluster.submit(None).result(timeout=30) is True


def test_a_large_image_s_parts_spread_over_the_cluster(plic):
    def make_all_large():
        budget.LARGE = budget.SHARED_BYTES = 0
        budget.PART_BYTES = 300_000

    def tasks_done(dask_worker):
        return dask_worker.state.executed_count

    save("a.tif", values=bands(shape=(600, 700)))
    plic("segment", "a.tif", "-o", "here")
    with local_cluster(2) as cluster, cluster.get_client() as client:
        client.run(make_all_large)
        plic("segment", "a.tif", "-o", "out", "--scheduler", cluster.scheduler_address)
        assert min(client.run(tasks_done).values()) > 1
    assert contents()["a.tif.labels.png"] == contents("here")["a.tif.labels.png"]
