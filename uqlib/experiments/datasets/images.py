"""Photos and depth maps, from a folder, a zip or an HDF5 file. This needs the ``depth`` extra.

Parameters
----------
path
    The folder, zip or file to read. Where it is optional, the public one is downloaded.
size
    The (height, width) to resize to.
depth
    Whether each photo has a depth map.
border
    The share of each side to crop off first.
within
    The subfolder to read, if there is one.
batch
    How many images to hold at full size at once.
bgr
    Whether the photos are stored blue first, as ApolloScape's are. By default that is so if the
    file's name has "apollo" in it.
"""

import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from uqlib.distributions.base import Array

from . import files

Size = tuple[int, int]

_PHOTOS = (".jpg", ".jpeg")
#: The share of each side that is NYU's white border.
BORDER = 0.03


@dataclass(frozen=True, eq=False)
class Images:
    """Photos, with their names and any disparity. Index it as you would an array."""

    names: Array  #: (n,)
    photos: Array  #: (n, height, width, 3), 8-bit
    disparity: Array | None  #: (n, height, width), inverse depth from 0 to 1

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, rows: Any) -> "Images":
        disparity = None if self.disparity is None else self.disparity[rows]
        return Images(self.names[rows], self.photos[rows], disparity)


def _resized(array: Array, size: Size, border: float) -> Array:
    from PIL import Image

    height, width = array.shape[:2]
    box = (border * width, border * height, (1 - border) * width, (1 - border) * height)
    return np.asarray(Image.fromarray(array).resize(size[::-1], Image.Resampling.BILINEAR, box))


def _walk(folder: Any) -> Iterator[Any]:
    for entry in folder.iterdir():
        if not entry.name.startswith((".", "__MACOSX")):
            yield from _walk(entry) if entry.is_dir() else [entry]


@contextmanager
def _listing(path: str | os.PathLike, within: str) -> Iterator[list[Any]]:
    """The image files of a folder or zip, by name. If some are in ``within``, only those."""
    if not Path(path).exists():
        raise FileNotFoundError(f"{path} does not exist. Give a folder or a zip of images.")
    if Path(path).is_file() and not zipfile.is_zipfile(path):
        raise ValueError(f"{path} is not a zip file, or is truncated. Get it again, or unpack it.")

    def images(folder: Any) -> list[Any]:
        found = [f for f in _walk(folder) if f.name.lower().endswith((*_PHOTOS, ".png"))]
        inside = [f for f in found if f"/{within}/" in str(f).replace("\\", "/")]
        return sorted(inside or found, key=str)

    if Path(path).is_dir():
        yield images(Path(path))
    else:
        with zipfile.ZipFile(path) as archive:
            yield images(zipfile.Path(archive))


def _decode(file: Any, depth: bool) -> Array:
    from PIL import Image

    try:
        with file.open("rb") as stream, Image.open(stream) as image:
            array = np.asarray(image if depth and image.mode != "P" else image.convert("RGB"))
    except (OSError, SyntaxError, zipfile.BadZipFile) as error:
        raise ValueError(f"{file} is broken ({error}). Replace it, or remove it.") from None
    if not depth:
        return array
    grey = np.atleast_3d(array)[..., :3]
    if array.dtype != np.uint8 or np.any(grey != grey[..., :1]):
        raise ValueError(f"{file} is not 8-bit grey. Save depth so that 255 is the farthest point.")
    return grey[..., 0]


def _pairs(found: list[Any]) -> list[tuple[Any, Any]]:
    photos, maps = (
        {os.path.splitext(str(f))[0]: f for f in found if f.name.lower().endswith(ends)}
        for ends in (_PHOTOS, ".png")
    )
    if alone := sorted(photos.keys() ^ maps.keys()):
        lacks = "depth map (.png)" if alone[0] in photos else "photo (.jpg)"
        raise ValueError(
            f"{(photos | maps)[alone[0]]} has no {lacks} of the same name, and {len(alone)} "
            "image(s) in all are unpaired. Add the partner, or remove the image."
        )
    return [(photos[stem], maps[stem]) for stem in photos]


def read_images(
    path: str | os.PathLike,
    size: Size = (128, 160),
    depth: bool = True,
    border: float = 0.0,
    within: str = "",
) -> Images:
    """The images of a folder or zip, cropped by ``border`` on each side and resized to ``size``.

    With ``depth``, each ``NAME.jpg`` has an 8-bit ``NAME.png`` in which 255 is the farthest
    point, and the disparity is min(32/value, 1). Without it, every image is a photo.
    """
    with _listing(path, within) as found:
        if not found:
            raise ValueError(f"{path} holds no .jpg or .png images. Check the path.")
        names, photos, maps = [], [], []
        for photo_file, map_file in _pairs(found) if depth else [(f, None) for f in found]:
            names.append(os.path.splitext(photo_file.name)[0])
            photo = _decode(photo_file, depth=False)
            photos.append(_resized(photo, size, border))
            if map_file is not None:
                value = _decode(map_file, depth=True)
                own, wanted = (a.shape[0] / a.shape[1] for a in (photo, value))
                if not np.isclose(own, wanted, rtol=0.02):
                    raise ValueError(f"{map_file} is not the shape of its photo. Crop both alike.")
                maps.append(_resized(32 / np.maximum(value, 32).astype(np.float32), size, border))
    return Images(np.array(names), np.stack(photos), np.stack(maps) if depth else None)


def read_hdf5(
    path: str | os.PathLike, size: Size = (128, 160), batch: int = 256, bgr: bool | None = None
) -> Images:
    """One of Amini et al.'s files, read and resized ``batch`` images at a time.

    It has the 8-bit arrays ``image`` and ``depth``, channels last. Their ``depth`` is already
    disparity, with 255 for 1. Photos are returned as RGB.
    """
    import h5py

    bgr = "apollo" in Path(path).name.lower() if bgr is None else bgr
    try:
        with h5py.File(path, "r") as file:
            image, depth = file.get("image"), file.get("depth")
            if image is None or depth is None or image.shape[:3] != depth.shape[:3]:
                raise ValueError(f"{path} needs arrays 'image' and 'depth' of matching shapes.")
            if image.dtype != np.uint8 or depth.dtype != np.uint8 or image.shape[3:] != (3,):
                raise ValueError(f"{path} must hold 8-bit arrays, with three colours last.")
            photos = np.empty((len(image), *size, 3), np.uint8)
            disparity = np.empty((len(image), *size), np.float32)
            for start in range(0, len(image), batch):
                part = slice(start, start + batch)
                photos[part] = [_resized(photo, size, 0) for photo in image[part]]
                if bgr:
                    photos[part] = photos[part, ..., ::-1]
                maps = depth[part].reshape(-1, *depth.shape[1:3]).astype(np.float32) / 255
                disparity[part] = [_resized(one, size, 0) for one in maps]
    except OSError as error:
        raise type(error)(f"{path} is missing or broken ({error}). Get it again.") from None
    return Images(np.arange(len(photos)).astype(str), photos, disparity)


def nyu(size: Size = (128, 160), path: str | os.PathLike | None = None) -> tuple[Images, Images]:
    """NYU Depth v2's labelled pairs (Silberman et al. 2012): the official 795 and 654 test.

    Depth is relative to each image's farthest point. ``path`` is your own folder or zip of them.
    """
    path = path or files.fetch("depth/nyu_labeled.zip")
    images = read_images(path, size, border=BORDER, within="nyu_datasets")
    wanted = np.array([f"{number:05d}" for number in range(1449)])
    if missing := np.setdiff1d(wanted, images.names).tolist():
        raise ValueError(
            f"{path} lacks {len(missing)} of NYU's 1,449 pairs, the first being {missing[0]}.jpg. "
            "Get it again, or read a set of your own with read_images."
        )
    if len(images) != len(wanted):
        raise ValueError(f"{path} has {len(images)} pairs, and NYU has 1,449. Remove the others.")
    listed = files.fetch("depth/nyu_test_ids.txt").read_text()
    test = np.isin(images.names, re.findall(r"(?:^|rgb_)(\d{5})", listed, re.M))
    if test.sum() != 654:
        raise ValueError("nyu_test_ids.txt does not list 654 images. Delete it, and run again.")
    return images[~test], images[test]


def camvid(size: Size = (128, 160), path: str | os.PathLike | None = None) -> Images:
    """CamVid's 233 test frames (Brostow et al. 2009), from two driving videos, without depth."""
    path = path or files.fetch("depth/camvid_test.zip")
    images = read_images(path, size, depth=False, within="CamVid/test")
    if len(images) != 233:
        raise ValueError(f"{path} has {len(images)} frames, and CamVid has 233. Get it again.")
    return images
