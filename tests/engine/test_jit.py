import os
import subprocess
import sys

import pytest

SCRIPT = """
import sys
import time

from plic_cli.engine.jit import helper, kernel, when_compiling


@helper
def double(x):
    return 2 * x


@kernel
def first(x):
    return double(x) + 1


@kernel
def second(x):
    return double(x) / 0


def announce():
    print("compiling")
    time.sleep(0.3)  # time for a rival to find the cache still empty


when_compiling(announce)
print("ready", flush=True)
sys.stdin.read()
print(first(20), second(1.0))
print(len(first.stats.cache_misses), len(second.stats.cache_misses))
"""


@pytest.fixture
def together(tmp_path):
    """Call two small kernels in so many processes at once, and return the lines of each."""
    script = tmp_path / "kernels.py"
    script.write_text(SCRIPT)
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    env = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def run(count):
        command = [sys.executable, script]
        processes = [subprocess.Popen(command, env=env, **options) for _ in range(count)]
        assert [each.stdout.readline() for each in processes] == ["ready\n"] * count
        for each in processes:
            each.stdin.close()
        outputs = []
        for each in processes:
            with each:
                outputs.append(each.stdout.read().splitlines())
            assert each.returncode == 0
        return outputs

    return run


def test_the_first_run_says_once_that_it_compiles_and_the_next_loads(together):
    assert together(1) == [["compiling", "41 inf", "1 1"]]
    assert together(1) == [["41 inf", "0 0"]]


def test_two_processes_compile_each_kernel_once_between_them(together):
    outputs = together(2)
    assert [lines[-2] for lines in outputs] == ["41 inf"] * 2
    compiled = zip(*(map(int, lines[-1].split()) for lines in outputs), strict=True)
    assert [sum(counts) for counts in compiled] == [1, 1]


def test_the_lock_is_on_a_file_that_is_open_for_writing_as_nfs_demands(together, tmp_path):
    spy = (
        "import fcntl, os\n"
        "fcntl.flock = lambda file, _: print(fcntl.fcntl(file, fcntl.F_GETFL) & os.O_ACCMODE)\n"
    )
    (tmp_path / "kernels.py").write_text(spy + SCRIPT)
    assert together(1)[0][0] == str(os.O_WRONLY)
