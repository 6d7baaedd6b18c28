"""A local server's files, laid out as the real addresses of the data are.

They are made from the data on this machine. Images are put at their real size, in the folders of
their repositories' archives, among other images that a reader must pass over.
"""

import functools
import http.server
import io
import shutil
import threading
import zipfile
from contextlib import contextmanager
from pathlib import Path

import pooch
from PIL import Image

from uqlib.datasets import files

#: Each archive's folder of images, their real size, and other images beside them.
ARCHIVES = {
    "depth/nyu_labeled.zip": ("data/nyu_datasets", (640, 480), ["network.png"]),
    "depth/camvid_test.zip": (
        "CamVid/test",
        (480, 360),
        ["CamVid/testannot/0001TP_008550.png", "CamVid/train/0001TP_006690.png"],
    ),
}


class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@contextmanager
def serving(folder):
    """The loopback address at which a folder is served inside the block."""
    handler = functools.partial(Quiet, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def _encoded(image, name):
    image.save(stream := io.BytesIO(), "PNG" if name.endswith("png") else "JPEG", compress_level=1)
    return stream.getvalue()


def _as_published(source, target, url, folder, size, others):
    top = f"{url.split('/')[4]}-{Path(url).stem}"
    with zipfile.ZipFile(source) as own, zipfile.ZipFile(target, "w") as archive:
        if any(name.startswith(top) for name in own.namelist()):  # the real one already
            for name in own.namelist():
                archive.writestr(name, own.read(name))
            return
        for name in own.namelist():
            image = Image.open(io.BytesIO(own.read(name))).resize(size, Image.Resampling.BICUBIC)
            name = name.replace(".jpg", ".png") if "CamVid" in folder else name
            archive.writestr(f"{top}/{folder}/{name}", _encoded(image, name))
        for name in others:
            archive.writestr(f"{top}/{name}", _encoded(Image.new("L", size), name))


def lay_out(served, by_hand):
    """Fill ``served``. A file that would fail its checksum as a download goes into ``by_hand``.

    That can only be NYU's list of test images, of which this machine may hold a plain copy.
    """
    for name, (url, checksum) in (
        files.SOURCES | files.IMAGE_SOURCES | files.PACKED_SOURCES
    ).items():
        source, target = files.fetch(name), served / url.removeprefix("https://")
        if checksum and pooch.file_hash(str(source)) != checksum:
            target = by_hand / name
        target.parent.mkdir(parents=True, exist_ok=True)
        if name in ARCHIVES:
            _as_published(source, target, url, *ARCHIVES[name])
        else:
            shutil.copyfile(source, target)
