"""Object storage, against a server of our own on this machine that can be made to misbehave."""

import logging
import os
import socket
import threading
from pathlib import Path

import numpy as np
import pytest
import s3fs
import tifffile
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

from plic_cli.formats.files.addresses import as_path, forget
from plic_cli.formats.files.sources import source_at
from plic_cli.formats.opening import open_scan
from tests.batch.helpers import bands, names, save, save_slice, table
from tests.formats.helpers import save_map, save_zarr

pytestmark = pytest.mark.usefixtures("workplace", "without_workers")
KEY, SECRET = "dummy-key-id", "dummy-secret"


class Server:
    """Lists two keys to a page, notes what is downloaded, and answers with `troubles` first."""

    def __init__(self):
        self.downloads, self.troubles = [], []
        self._store = DomainDispatcherApplication(create_backend_app)

    def __call__(self, request, start):
        if "list-type" in request["QUERY_STRING"] and "max-keys" not in request["QUERY_STRING"]:
            request["QUERY_STRING"] += "&max-keys=2"
        elif request["REQUEST_METHOD"] == "GET" and "HTTP_RANGE" in request:
            self.downloads.append(request["HTTP_RANGE"])
            if self.troubles and (code := self.troubles.pop()):
                if code == "lost":
                    request["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
                start("503 Slow Down" if code == "SlowDown" else "403 Forbidden", [])
                return [f"<Error><Code>{code}</Code><Message>{KEY}</Message></Error>".encode()]
        return self._store(request, start)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    absent = str(tmp_path_factory.mktemp("aws") / "absent")
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    running = make_server("127.0.0.1", 0, Server(), threaded=True)
    threading.Thread(target=running.serve_forever, daemon=True).start()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{running.port}")
        patch.setenv("AWS_ACCESS_KEY_ID", KEY)
        patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", absent)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", absent)
        patch.setenv("AWS_MAX_ATTEMPTS", "1")
        patch.setenv("NO_PROXY", "127.0.0.1")
        patch.setenv("no_proxy", "127.0.0.1")
        s3fs.S3FileSystem.clear_instance_cache()
        s3fs.S3FileSystem().mkdir("lab")
        yield running.app
    running.shutdown()


@pytest.fixture
def upload(server):
    """Makes the bucket's scans a copy of the folder `in`."""
    store = s3fs.S3FileSystem(use_listings_cache=False)

    def copy():
        for key in store.find("lab"):
            store.rm_file(key)
        for path in filter(Path.is_file, Path("in").rglob("*")):
            store.pipe_file(f"lab/scans/{path.relative_to('in')}", path.read_bytes())
        forget()
        server.downloads.clear()
        server.troubles.clear()

    return copy


SEGMENT = ("segment", "s3://lab/scans", "-o", "out", "--k", 2)


def test_a_bucket_gives_what_its_folder_does_and_reruns_download_nothing(plic, server, upload):
    for z in range(3):
        save_slice(f"in/ct/{z}", z)
        save(f"in/core/rec_{z}.tif", z)
    save_map(Path("in/map #1.tif"), bands()[None])
    Path("in/map #1.tif.aux.xml").write_text(
        "<PAMDataset><GeoTransform>500250, 12, 0, 4000400, 0, -12</GeoTransform></PAMDataset>"
    )
    save_zarr(Path("in/a.zarr"), bands())
    upload()
    group = ("--group", "rec_{z}.tif")
    plic(*SEGMENT, *group, "--report")
    Path("in").rename("scans")
    plic("segment", "scans", "-o", "local", "--k", 2, *group)
    assert len(names()) == 4
    assert table("classes.csv") == table("classes.csv", "local")
    server.downloads.clear()
    assert plic(*SEGMENT, *group, "-n").output == ""
    assert server.downloads == []
    Path("scans").rename("in")
    save("in/core/rec_1.tif", 9)
    for path in Path("in").glob("map*"):
        path.unlink()
    upload()
    changed = plic(*SEGMENT, *group, "-n", "--prune").output.splitlines()
    assert [line.partition(":")[0] for line in changed] == ["scans/core", "scans/map #1.tif"]


def test_a_window_is_read_in_ranges(server, upload):
    values = np.random.default_rng(0).integers(0, 256, (2048, 2048), "u1")
    Path("in").mkdir()
    tifffile.imwrite("in/a.tif", values, tile=(256, 256))
    upload()
    (frame,) = open_scan(source_at(as_path("s3://lab/scans/a.tif"))).frames
    window = np.s_[1000:1100, 300:400]
    np.testing.assert_array_equal(frame.image(window).values[..., 0], values[window])
    ends = [map(int, text.removeprefix("bytes=").split("-")) for text in server.downloads]
    assert sum(stop - start for start, stop in ends) < values.nbytes / 3


@pytest.mark.parametrize("trouble", ["SlowDown", "lost"])
def test_a_passing_trouble_is_ridden_out(plic, server, upload, trouble):
    save("in/a.tif", len(trouble))
    upload()
    server.troubles += [trouble]
    plic(*SEGMENT)
    assert (server.troubles, table()[0]["status"]) == ([], "ok")


@pytest.mark.parametrize("trouble", ["AccessDenied", "lost"])
def test_a_lasting_trouble_fails_the_image_and_shows_no_credentials(
    plic, server, upload, trouble, monkeypatch
):
    monkeypatch.setattr(s3fs.S3FileSystem, "retries", 1)
    save("in/a.tif", 20 + len(trouble))
    upload()
    server.troubles += [trouble] * 99
    said = plic(*SEGMENT, "--report", code=1).output
    assert "cannot be read: from the store" in said
    stored = b"".join(path.read_bytes() for path in Path("out").rglob("*") if path.is_file())
    assert b"dummy" not in stored + said.encode()
    server.troubles.clear()
    plic(*SEGMENT)


@pytest.mark.usefixtures("server")
def test_a_password_in_an_address_is_refused_unrepeated(plic):
    said = plic("segment", f"s3://{KEY}:{SECRET}@lab/scans", code=2).output
    assert "cannot hold a password" in said
    assert "dummy" not in said
    assert "does not exist" in plic("segment", "s3://lab/absent", code=2).output
