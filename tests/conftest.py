import os
from contextlib import nullcontext

import pytest
from click.testing import CliRunner

from plic_cli.batch.workers.executors import InProcess
from plic_cli.cli import main


@pytest.fixture(autouse=True)
def _no_user_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("PLIC_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def plic():
    """Run the command in this process, and check its exit code."""

    def run(*args, code=0):
        result = CliRunner().invoke(main, [str(arg) for arg in args], catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run


@pytest.fixture
def workplace(tmp_path, monkeypatch):
    """An empty working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def without_workers(monkeypatch):
    """Do a batch's jobs in this process, which saves the start of a pool."""
    executor = InProcess(1, lambda: None)
    monkeypatch.setattr("plic_cli.batch.run.executor_for", lambda *_: nullcontext(executor))
