"""Every picture, sound file and tar file of the corpus, against other people's readers."""

import hashlib
import tarfile
import warnings

import batchwell as bw
import numpy as np
import pytest
import scipy.io.wavfile
import soundfile
import tifffile
from media_helpers import errors
from PIL import Image, ImageOps

REFUSED = {
    "seq-1c-12b-47c39b31.tiff": "12 bits",
    "seq-3c-12b-contig-e6f40b4a.tiff": "12 bits",
    "seq-3c-12b-planar-e29e8e25.tiff": "12 bits",
    "seq-1c-1b-fax3-71f6a21a.tiff": "Fax3",
    "subset-64-rice-partitions-with-escape-code-zero.flac": "FLAC is not read",
    "tiny.ogg": "Opus",
}


def readable(folder, column, to):
    """Checks the refusals, and gives the other files."""
    for path in sorted(own for own in folder.rglob("*.*") if own.suffix != ".raw"):
        if path.name in REFUSED:
            with pytest.raises(bw.FormatError, match=f"{path.name}.*{REFUSED[path.name]}"):
                read(path, column, to)
        else:
            yield path


def read(path, column, to):
    return bw.open(path, types={column: to})[:][column][0]


def with_channels(picture):
    return np.atleast_3d(np.asarray(picture))


def stored_values(path):
    """Pillow's reading, or tifffile's where Pillow has no mode that holds the samples."""
    if path.suffix == ".tiff":
        with tifffile.TiffFile(path) as file:
            page = file.pages[0]
            if page.dtype not in (bool, "u1") or 1 in page.extrasamples:
                try:
                    values = page.asarray()
                except ValueError:
                    # tifffile needs another package for LZW and the floating-point predictor.
                    return None if page.dtype == "f8" else with_channels(Image.open(path))
                return with_channels(np.moveaxis(values, 0, -1) if page.axes[0] == "S" else values)
    return with_channels(ImageOps.exif_transpose(Image.open(path)))


def test_the_stored_values_of_each_picture(corpus):
    paths = list(readable(corpus / "images", "image", bw.Image(None)))
    assert len(paths) >= 177
    for path in paths:
        ours, expected = read(path, "image", bw.Image(None)), stored_values(path)
        if expected is None:
            expected = stored_values(path.with_name(path.name.replace("-deflate-fpredict", "")))
        if ours.dtype == "u2" and expected.dtype == "u1":
            # Pillow keeps the upper 8 bits of a PNG with several channels, and makes grey RGB.
            ours = ours[..., [0, 0, 0, 1] if ours.shape[2] == 2 else slice(None)] >> 8
        assert errors(ours, expected)[1] <= (path.name == "quad-tile.jpg.tiff"), path


@pytest.mark.filterwarnings("ignore:Palette images with Transparency")
@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA"])
def test_each_picture_in_a_mode(corpus, mode):
    for path in readable(corpus / "images", "image", bw.Image(mode)):
        stored = read(path, "image", bw.Image(None))
        if stored.dtype.kind != "u":
            with pytest.raises(bw.FormatError, match=rf"{path.name}.*mode=None"):
                read(path, "image", bw.Image(mode))
            continue
        ours = read(path, "image", bw.Image(mode))
        if path.name == "minisblack-2c-8b-alpha.tiff":
            # Pillow misreads its two planes.
            picture = Image.frombytes("La", (64, 64), stored_values(path).tobytes()).convert("LA")
        elif stored.dtype == "u2" and stored.shape[2] == 1:
            # Pillow would clip 16 bits of grey at 255, which makes nearly all of it white.
            picture = Image.fromarray((stored_values(path)[..., 0] >> 8).astype("u1"))
        else:
            picture = ImageOps.exif_transpose(Image.open(path))
        expected = with_channels(picture.convert(mode)).copy()
        if mode == "RGBA" and path.name in ("tbbn0g04.png", "tbwn0g16.png"):
            # Their white is transparent, which Pillow applies only to 8 bits.
            expected[..., 3:] = np.where(stored == stored.max(), 0, 255)
        assert errors(ours, expected)[1] <= (path.name == "quad-tile.jpg.tiff"), path


def test_each_sound_file(corpus):
    paths = list(readable(corpus / "audio", "audio", bw.Audio()))
    assert len(paths) >= 40
    for path in paths:
        ours = read(path, "audio", bw.Audio(mono=False))
        try:
            expected = soundfile.read(path, dtype="float32", always_2d=True)[0]
        except (soundfile.LibsndfileError, ValueError, MemoryError):
            if path.suffix == ".flac":
                assert md5_of(ours, path) == path.read_bytes()[26:42], path
                continue
            expected = (scipy.io.wavfile.read(path)[1] / 2.0**63).astype(np.float32)
        assert errors(ours, expected)[1] <= (1e-5 if path.suffix in (".mp3", ".ogg") else 0), path


def md5_of(samples, path):
    """The checksum of the samples that a FLAC file's encoder wrote into its header."""
    bits = (int.from_bytes(path.read_bytes()[20:22]) >> 4 & 31) + 1
    whole = (samples.astype(np.float64) * 2 ** (bits - 1)).astype("<i4").reshape(-1, 1)
    return hashlib.md5(whole.view("u1")[:, : (bits + 7) // 8].tobytes()).digest()


def test_each_tar_file(corpus):
    for path in sorted((corpus / "tar").glob("*/*")):
        with tarfile.open(path) as archive:
            files = [own for own in archive if own.isreg() and not own.issparse()]
            files = [own for own in files if "." in own.name.rsplit("/")[-1]]
            expected = {own.name: archive.extractfile(own).read() for own in files}
        with warnings.catch_warnings(action="ignore", category=bw.Warning):
            if not expected:
                with pytest.raises(bw.FormatError, match=f"{path.name}.*no samples"):
                    bw.open(path)
                continue
            endings = bw.open(path).columns[1:]
            batch = bw.open(path, types=dict.fromkeys(endings, "bytes"))[:]
        rows = list(enumerate(batch["__key__"]))
        assert {f"{key}.{end}": batch[end][n] for n, key in rows for end in endings} == expected
