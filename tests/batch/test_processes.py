import os
import signal
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from plic_cli.batch.store.records import Records
from plic_cli.batch.task import Job
from plic_cli.batch.workers.dispatcher import Dispatcher
from plic_cli.batch.workers.pool import Pool
from plic_cli.batch.workers.worker import Outcome, perform
from plic_cli.formats.files.sources import Source
from plic_cli.formats.read_options import ReadOptions
from tests.batch.helpers import Copy, attempts, bands, contents, run, save, start, table, wait_for

pytestmark = pytest.mark.usefixtures("workplace")


def save_all(*stems):
    for seed, stem in enumerate(stems):
        save(f"scans/{stem}.tif", seed)


def is_waiting_at_the_gate():
    return any("gated" in name for name, *_ in attempts())


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_a_worker_that_dies_or_hangs_costs_one_image():
    save_all("a", "b-killed", "c", "d-exits", "e-gated", "f")
    assert run(jobs=2, timeout=3).failures == {
        "scans/b-killed.tif": "its worker was killed, perhaps for lack of memory",
        "scans/d-exits.tif": "its worker died: exit code 7",
        "scans/e-gated.tif": "not done within --timeout 3 seconds",
    }
    assert [row["status"] for row in table()].count("ok") == 3
    assert not {int(pid) for _, pid, _ in attempts()} & {*psutil.pids()}


def test_a_worker_that_dies_while_idle_is_replaced(workplace):
    save("a.tif")
    job = Job(Source("a.tif", ".", ("a.tif",)), Copy(Path("log")), ReadOptions(), workplace)
    with Pool(1, 1, None, timeout=1e9) as pool:
        pool.submit(job).result()
        worker = psutil.Process(int(attempts()[0][1]))
        worker.kill()
        wait_for(lambda: has_ended(worker) and worker.num_threads() == 1)
        assert pool.submit(job).result().entries


def test_compiling_stays_the_timeout_for_a_while_only(monkeypatch):
    monkeypatch.setattr("plic_cli.batch.workers.pool.COMPILE_SECONDS", 2)
    save_all("a-compiles", "b-gated")
    assert list(run(jobs=1, timeout=0.5).failures) == ["scans/b-gated.tif"]


@pytest.mark.parametrize(
    ("send", "number", "code"),
    [
        (os.killpg, signal.SIGINT, 130),
        (os.kill, signal.SIGTERM, 143),
        (os.kill, signal.SIGKILL, -9),
    ],
)
def test_a_stopped_run_leaves_no_worker_and_the_next_does_the_rest(request, send, number, code):
    save_all("a", "b-gated", "c")
    with start(jobs=1) as process:
        wait_for(is_waiting_at_the_gate)
        wait_for(lambda: [head.failure for head in Records(Path("out")).heads()] == [""])
        family = psutil.Process(process.pid).children(recursive=True)
        send(process.pid, number)
        assert process.wait() == code
        wait_for(lambda: all(map(has_ended, family)), 20)
        assert code < 0 or not process.stderr.read()
    assert code < 0 or [row["image"] for row in table()] == ["scans/a.tif"]
    Path("gate").touch()
    request.getfixturevalue("without_workers")
    assert run().done == ["scans/b-gated.tif", "scans/c.tif"]
    run(out="fresh")
    assert contents() == contents("fresh")
    assert not any(Path("out/.plic/tmp").iterdir())


def test_overlapping_runs_share_the_work_and_wait_for_each_other():
    save_all("a-gated", "b", "c")
    with start(jobs=1) as first:
        wait_for(is_waiting_at_the_gate)
        with start(jobs=1) as second:
            wait_for(Path("out/scans/c.tif.labels.png").exists)
            assert second.poll() is None
            Path("gate").touch()
            assert second.wait() == 0
            assert len(table()) == 3
        assert first.wait() == 0
    assert len(attempts()) == 3


def test_runs_with_different_options_do_not_both_succeed_on_a_mixture(without_workers):
    save_all("a", "b-gated")
    with start(jobs=1) as first:
        wait_for(is_waiting_at_the_gate)
        wait_for(Path("out/scans/a.tif.labels.png").exists)
        assert not run(offset=1, exclude=("b-*",)).failures
        Path("gate").touch()
        assert first.wait() == 1


def test_a_lone_image_gets_every_core_in_this_process():
    run(save("a.tif"), jobs=5)
    assert attempts() == [["a.tif", str(os.getpid()), "5"]]


def test_a_job_over_its_share_of_memory_is_handed_back(workplace):
    save("a.tif", values=bands(shape=(500, 500)))
    job = Job(Source("a.tif", ".", ("a.tif",)), Copy(Path("log")), ReadOptions(), workplace)
    needed = perform(replace(job, memory=300_000_001)).memory_needed
    assert needed > 300_000_001
    assert not attempts()
    assert perform(replace(job, memory=needed)).entries


def test_large_jobs_wait_for_room_and_take_the_idle_cores(workplace):
    needs = {"a": 10, "big": 90, "b": 10, "c": 10, "bigger": 500, "d": 10, "e": 10}
    ran, finished = {}, set()

    class Machine:
        cores, memory = 4, 100

        def slots(self):
            return 4

        def submit(self, job):
            future, needed = Future(), needs[job.source.name]
            too_large = job.memory and needed > job.memory
            if not too_large:
                ran[job.source.name] = job.threads, len(dispatcher._running)
            future.set_result(Outcome(memory_needed=needed if too_large else 0))
            return future

    def prepare(source):
        return Job(source, None, ReadOptions(), workplace)

    dispatcher = Dispatcher(Machine(), lambda name: True, prepare, None)
    for job, _ in dispatcher.outcomes(Source(name, ".", ()) for name in needs):
        finished.add(job.source.name)
    assert finished == set(needs)
    assert ran["a"] == (1, 0)
    assert ran["big"] == ran["bigger"] == (4, 0)
