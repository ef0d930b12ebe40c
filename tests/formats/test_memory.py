import pytest

from plic_cli.batch.workers.executors import usable_cores
from plic_cli.formats import control_groups
from plic_cli.formats.memory import available_memory
from tests.batch.helpers import bands, save

VERSION_2 = {
    "cgroup": "0::/slurm/job_7/step_0",
    "slurm/job_7/step_0/memory.max": "max",
    "slurm/job_7/step_0/cpu.max": "max 100000",
    "slurm/job_7/memory.max": "5000000",
    "slurm/job_7/cpu.max": "50000 100000",
    "slurm/job_8/memory.max": "1000",
}
VERSION_1 = {
    "cgroup": "4:memory:/slurm/job_7/step_0\n2:cpu,cpuacct:/slurm/job_7\n0::/",
    "memory/slurm/job_7/step_0/memory.limit_in_bytes": str(2**63 - 4096),
    "memory/slurm/job_7/memory.limit_in_bytes": "5000000",
    "cpu/slurm/job_7/cpu.cfs_quota_us": "50000",
    "cpu/slurm/job_7/cpu.cfs_period_us": "100000",
}


@pytest.mark.parametrize("files", [VERSION_1, VERSION_2])
def test_the_limits_of_a_group_above_this_one_count(tmp_path, monkeypatch, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(control_groups, "MOUNT", tmp_path)
    monkeypatch.setattr(control_groups, "MEMBERSHIPS", tmp_path / "cgroup")
    assert (available_memory(), usable_cores()) == (5_000_000, 1)


@pytest.mark.parametrize(
    "options", ["--probabilities", "--method classic", "--method ddcrp", "--method dp --mesh 1"]
)
def test_the_estimate_knows_the_method_and_its_options(plic, workplace, options):
    limited = "segment", save("a.tif", values=bands(shape=(400, 500))), "--max-memory", "305M"
    assert "of memory" in plic(*limited, *options.split(), code=1).stderr
    plic(*limited, "--k", 2)
