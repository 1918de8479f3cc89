"""`dimscan download`, against a server on this machine's loopback address."""

import io
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import Recorder, cli, refused, write_raster

from dimscan import DimscanError, InputError
from dimscan.datasets import worldclim

NAMES = [f"wc2.1_10m_bio_{number}.tif" for number in range(1, 20)]


def zipped(layer, names=NAMES):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in names:
            archive.writestr(name, layer)
    return buffer.getvalue()


@pytest.fixture(scope="module")
def layer(tmp_path_factory):
    path = tmp_path_factory.mktemp("layer") / "blank.tif"
    return write_raster(path, np.zeros((1080, 2160), np.uint8), compress="deflate").read_bytes()


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("DIMSCAN_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda _: None))  # between tries
    return tmp_path / "data"


@pytest.fixture
def server():
    """Answers each request with the next of `replies`: a status, bytes, or (bytes, cut at)."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            http.asked.append(self.path)
            reply = http.replies.pop(0)
            if isinstance(reply, int):
                self.send_error(reply)
                return
            body, cut = reply if isinstance(reply, tuple) else (reply, None)
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:cut])

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        http.asked, http.url = [], f"http://127.0.0.1:{http.server_port}/base"
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield http
        http.shutdown()


def test_the_command_fetches_once_and_shows_the_terms(server, layer, home):
    server.replies = [zipped(layer, [*NAMES, "../readme.txt"])]
    for _ in range(2):
        result = cli("download", "worldclim", "--url", server.url)
        assert (result.returncode, result.stdout.strip()) == (0, str(home / "worldclim"))
        assert "Fick" in result.stderr
        assert "no redistribution" in result.stderr
        assert "partial" not in result.stderr
    assert server.asked == ["/base/wc2.1_10m_bio.zip"]
    assert sorted(path.name for path in home.rglob("*")) == sorted([*NAMES, "worldclim"])


def test_temporary_failures_are_retried_with_progress(server, layer):
    whole, heard = zipped(layer), Recorder()
    server.replies = [503, (whole, 1000), whole]
    folder = worldclim.obtain("10m", server.url, heard)
    assert (folder / NAMES[-1]).read_bytes() == layer
    assert sum("Trying again" in line for line in heard.notices) == 2
    assert heard.updates[-1][0] == heard.total == len(whole)
    assert "differs from the copy on record" in heard.warnings[0]


@pytest.mark.parametrize(
    ("replies", "cause"),
    [
        (lambda layer: [404], "404"),
        (lambda layer: [(zipped(layer), 1000)] * 4, "1000 bytes read"),
        (lambda layer: [b"<html>Sign in to the network</html>"], "not a zip"),
        (lambda layer: [zipped(layer, NAMES[:-1])], "bio_19"),
        (lambda layer: [zipped(b"text")], "GeoTIFF"),
    ],
)
def test_a_failed_download_leaves_nothing(server, layer, home, replies, cause):
    server.replies = replies(layer)
    with pytest.raises(DimscanError, match=f"{cause}.*save it as") as failure:
        worldclim.obtain("10m", server.url, Recorder())
    assert not isinstance(failure.value, InputError)
    assert not server.replies
    assert not list(home.iterdir())


def test_a_folder_that_lost_a_layer_is_completed(server, layer, home):
    (folder := home / "worldclim").mkdir(parents=True)
    (folder / NAMES[0]).write_bytes(layer)
    (folder / "notes.txt").write_text("mine")
    server.replies = [zipped(layer)]
    worldclim.obtain("10m", f"{server.url}/", Recorder())
    assert {path.name for path in folder.iterdir()} == {*NAMES, "notes.txt"}
    assert server.asked == ["/base/wc2.1_10m_bio.zip"]


def test_a_missing_extra_is_named_before_any_download(server, monkeypatch):
    monkeypatch.setitem(sys.modules, "rasterio", None)
    with refused("pip install rasterio"):
        worldclim.obtain("10m", server.url, Recorder())
    assert not server.asked


def test_grids_of_another_resolution_are_refused(server, layer):
    server.replies = [zipped(layer, [name.replace("10m", "5m") for name in NAMES])]
    with pytest.raises(DimscanError, match="1080 × 2160"):
        worldclim.obtain("5m", server.url, Recorder())


def test_offline_the_message_says_where_the_zip_goes_and_that_works(server, layer, home):
    server.shutdown()
    server.server_close()
    with pytest.raises(DimscanError, match="refused") as failure:
        worldclim.obtain("10m", server.url, Recorder())
    archive = home / "wc2.1_10m_bio.zip"
    assert f"save it as {archive}," in str(failure.value)

    archive.write_bytes(zipped(layer)[:-100])
    with refused("not WorldClim's 10m archive"):
        worldclim.obtain("10m", server.url, Recorder())
    archive.write_bytes(zipped(layer))
    folder = worldclim.obtain("10m", server.url, Recorder())
    assert {path.name for path in folder.iterdir()} == set(NAMES)
    assert archive.exists()
