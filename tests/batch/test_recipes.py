"""The recipes are taken from the manual, so that it cannot go stale."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

from tests.batch.helpers import PLIC, ROOT, names, save

pytestmark = pytest.mark.usefixtures("workplace")


def recipe(language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / "docs/batch.md").read_text(), re.S)[1]


def test_the_crontab_line_runs_silently_in_a_bare_environment_and_beside_itself(workplace):
    save("scans/Größe.tif")
    line = recipe("crontab").split(maxsplit=5)[5]
    line = line.replace("/opt/plic/bin/plic", PLIC).replace("/data", str(workplace))
    bare = {"PATH": "/usr/bin:/bin", "SHELL": "/bin/sh", "HOME": str(workplace)}
    cron = {"input": b"", "env": bare, "cwd": "/", "start_new_session": True}
    run = partial(subprocess.run, shell=True, capture_output=True, **cron)
    with ThreadPoolExecutor(2) as both:
        for done in both.map(run, [line, line]):
            assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert names("results") == ["scans/Größe.tif"]


def test_the_makefile_builds_in_parallel_and_is_then_up_to_date():
    images = [save(f"scans/{seed}.tif", seed).as_posix() for seed in range(2)]
    Path("Makefile").write_text(recipe("make"))
    env = {"PATH": f"{Path(PLIC).parent}:{os.environ['PATH']}"}
    subprocess.run(["make", "-sj2"], env=env, check=True)
    assert names("results") == images
    assert subprocess.run(["make", "-q"], env=env).returncode == 0


def test_the_configuration_file_is_accepted(plic):
    Path("study.toml").write_text(recipe("toml"))
    for name in ("a.tif", "scouts/b.tif"):
        save(f"scans/{name}")
    assert plic("segment", "scans", "--config", "study.toml", "-n").stdout == "scans/a.tif: new\n"
