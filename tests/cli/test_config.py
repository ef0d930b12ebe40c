import re
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from plic_cli.cli import COMMANDS, main
from plic_cli.cli.options import parse_size

pytestmark = pytest.mark.usefixtures("workplace")


@pytest.fixture
def configured(plic, monkeypatch):
    """The batch and settings that `segment` would run with, or else its message."""
    calls = []
    monkeypatch.setattr("plic_cli.cli.terminal.run_batch", lambda *args: calls.append(args))

    def configure(text, *flags, code=0):
        Path("plic.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        result = plic("segment", ".", "--config", "plic.toml", *flags, code=code)
        return result.stderr if code else (calls[-1][0], calls[-1][1].segmentation)

    return configure


def test_the_command_line_wins_over_variables_over_sections_over_the_top(configured, monkeypatch):
    monkeypatch.setenv("PLIC_KMAX", "5")
    monkeypatch.setenv("PLIC_SEED", "5")
    text = "kmax = 3\nseed = 3\nphi = 3\njobs = 3\n[segment]\nphi = 4\nseed = 4"
    batch, settings = configured(text, "--kmax", 6)
    assert (settings.kmax, settings.seed, settings.phi, batch.resources.jobs) == (6, 5, 4, 3)


def test_values_of_every_kind(configured, monkeypatch):
    monkeypatch.setenv("PLIC_NO_TABLES", "1")
    batch, settings = configured(
        "\ufefffill_holes = true\r\nsmooth = false\r\nneighbours = 4\r\nroi = 3\r\n"
        'exclude = "a b"\r\ninclude = ["*.tif", "*.png"]\r\nmax-memory = "2GB"\r\ncount = 2\r\n'
    )
    assert (settings.fill_holes, settings.smooth, settings.neighbours) == (True, False, 4)
    assert (batch.inputs.exclude, batch.inputs.include) == (("a b",), ("*.tif", "*.png"))
    assert (batch.read.max_memory, batch.tables, settings.roi) == (2 * 10**9, False, "3")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kmaxx = 3", "unknown key 'kmaxx'; is it kmax?"),
        ("[segmnt]\nkmax = 3", "unknown key 'segmnt'"),
        ("[table]\nkmax = 3", "[table]: unknown key 'kmax'"),
        ("kmax = 3.5", "'3.5' is not a valid integer"),
        ("kmax = true", "not a valid integer"),
        ("kmax = [3]", "takes one value"),
        ("kmax: 3", "line 1"),
        ("stop-early = true\nstop_early = false", "given twice"),
        ("kmax = 3".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_faulty_file_is_refused_with_the_cause(configured, text, message):
    assert message in configured(text, code=2)


def test_a_mistyped_variable_is_refused_and_a_foreign_one_is_not(configured, monkeypatch):
    for name in ("PLIC_FLAGS", "PLIC_BENCH_DATA", "PLIC_HOME", "PLIC_COUNT"):
        monkeypatch.setenv(name, "2")
    configured("")
    monkeypatch.setenv("PLIC_KMAXX", "3")
    assert "is it PLIC_KMAX?" in configured("", code=2)


@pytest.mark.parametrize(
    ("text", "size"), [("4G", 4e9), ("4GiB", 2**32), ("1.5 gb", 1.5e9), ("8000000", 8e6)]
)
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize(
    ("words", "offered"),
    [("se", "segment"), ("segment --kma", "--kmax"), ("segment --method cl", "classic")],
)
def test_completion(words, offered):
    env = {"COMP_WORDS": f"plic {words}", "COMP_CWORD": str(len(words.split()))}
    result = CliRunner().invoke(main, env=env | {"_PLIC_COMPLETE": "bash_complete"})
    assert result.stdout == f"plain,{offered}\n"


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_loads_and_explains_its_options(plic, name):
    assert "--config" in plic(name, "--help").stdout
    options = [param for param in main.commands[name].params if isinstance(param, click.Option)]
    assert all(option.help for option in options)


@pytest.mark.parametrize("name", COMMANDS)
def test_help_lists_each_option_once_and_few_under_the_first_heading(plic, name):
    sections = plic(name, "--help").stdout.split(":\n  -")[1:]
    listed = [re.findall(r"^  (?:-\w, )?(--[\w-]+)", f"  -{each}", re.M) for each in sections]
    options = [param for param in main.commands[name].params if isinstance(param, click.Option)]
    names = [each for section in listed for each in section]
    assert len(names) == len({*names}) == len(options) + 1  # and --help
    assert len(listed[0]) <= 15


def test_a_range_on_the_command_line_wins_over_a_configured_k(configured):
    assert configured("k = 3")[1].ks == range(3, 4)
    assert configured("k = 3", "--kmax", "5")[1].ks == range(1, 6)
    assert configured("kmax = 3", "--k", "5")[1].ks == range(5, 6)


def test_a_model_sets_aside_a_configured_method_with_its_options(configured):
    Path("model.json").write_text("{}")
    assert configured('method = "dp"\nsweeps = 5', "--model", "model.json")[1].sweeps is None
    assert "--lambda does not" in configured("", "--model", "model.json", "--lambda", "1", code=2)
