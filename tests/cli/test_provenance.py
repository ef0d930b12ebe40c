import tomllib
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.batch.helpers import save

pytestmark = pytest.mark.usefixtures("workplace", "without_workers")
SETTINGS = Path("plic-out/settings.toml")
ODD = 'ma"s\\k\nö\x7f.tif'


@pytest.mark.parametrize(
    "flags",
    [
        ("--k", 3, "--smooth", "--roi", "2,3", "--format", "tif", "--format", "geojson"),
        ("--method", "classic", "--stop-early", "--neighbours", 4, "--mask", ODD, "--no-preview"),
        ("--method", "dp-mrf", "--lambda", 0.5, "--no-finish", "--sweeps", 3, "--seed", 7),
    ],
)
def test_the_settings_repeat_the_run(plic, flags):
    save("a.tif")
    save(ODD)
    plic("segment", "a.tif", *flags, "--force")
    plic("measure", "--below", -950, "--below", 1e-7, "--separate")
    text = SETTINGS.read_text("utf-8")
    assert version("plic-cli") in text
    for command in (("segment", "a.tif"), ("measure",)):
        assert plic(*command, "--config", SETTINGS, "--dry-run").stdout == ""
    plic("segment", "a.tif", "--config", SETTINGS)
    assert SETTINGS.read_text("utf-8") == text


def test_an_edited_file_is_set_aside_and_a_strangers_stays(plic):
    save("a.tif")
    plic("segment", "a.tif", "--k", 2)
    SETTINGS.write_text(edited := SETTINGS.read_text().replace("k = 2", "k = 3 # mine"))
    plic("segment", "a.tif", "--config", SETTINGS)
    assert tomllib.loads(SETTINGS.read_text())["segment"]["k"] == 3
    assert [path.read_text() for path in Path("plic-out/set-aside").rglob("*.toml")] == [edited]
    SETTINGS.write_text("k = 2\n")
    assert "not recorded" in plic("segment", "a.tif", "--config", SETTINGS).stderr
    assert SETTINGS.read_text() == "k = 2\n"
