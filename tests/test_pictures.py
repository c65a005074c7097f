"""Decoding pictures, against Pillow and tifffile."""

import io
import struct
import zlib

import batchwell as bw
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from media_helpers import by_row, encoded, errors, photo, pictures_in, pillow
from PIL import Image, ImageOps


def decoded(folder, file, image=bw.Image):
    return pictures_in(folder, [file], image)[:]["image"][0]


@given(
    st.integers(1, 200),
    st.integers(1, 260),
    st.sampled_from(["RGB", "RGB", "L", "CMYK"]),
    st.fixed_dictionaries(
        {
            "quality": st.sampled_from([30, 75, 96, 100]),
            "subsampling": st.integers(0, 2),
            "progressive": st.sampled_from([False, False, True]),
            "optimize": st.booleans(),
            "restart_marker_blocks": st.sampled_from([0, 0, 1, 7]),
        }
    ),
    st.data(),
)
def test_a_jpeg_and_any_crop_of_it_equal_pillows(fresh, height, width, mode, options, data):
    picture = Image.fromarray(photo(height, height, width)).convert(mode)
    file = encoded(picture, "JPEG", **options)
    ds = pictures_in(fresh(), [file] * 4)
    whole = ds[:1]["image"][0]
    assert np.array_equal(whole, pillow(file))

    size = data.draw(st.tuples(st.integers(1, height), st.integers(1, width)))
    for crop in (bw.ops.random_resized_crop, bw.ops.center_crop):
        plan = bw.plan(image=lambda x, crop=crop: crop(x, size))
        fused, plain = (
            next(iter(bw.Loader(ds, 4, transform=own, seed=width)))["image"]
            for own in (plan, plan.interpreted())
        )
        assert np.array_equal(fused, plain)


LOSSLESS = [
    *[("PNG", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")],
    *[("BMP", mode, {}) for mode in ("1", "L", "P", "RGB")],
    *[("WEBP", mode, {"lossless": True, "exact": True}) for mode in ("RGB", "RGBA")],
    *[("TIFF", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK")],
    *[("TIFF", "RGB", {"compression": how}) for how in ("tiff_lzw", "packbits", "tiff_deflate")],
]


@settings(max_examples=150)
@given(
    st.sampled_from(LOSSLESS),
    st.integers(1, 40),
    st.integers(1, 40),
    st.sampled_from(["RGB", "L", "RGBA"]),
)
def test_a_lossless_file_equals_pillows(fresh, how, height, width, mode):
    kind, stored, options = how
    rgba = np.random.default_rng(height).integers(0, 256, (height, width, 4), np.uint8)
    picture = Image.fromarray(rgba if "A" in stored else rgba[..., :3]).convert(stored)
    file = encoded(picture, kind, **options)
    expected = pillow(file, mode).reshape(height, width, -1)
    assert np.array_equal(decoded(fresh(), file, bw.Image(mode)), expected)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "float32"])
@pytest.mark.parametrize(
    "options", [{}, {"planarconfig": "separate"}, {"tile": (16, 16), "compression": "zlib"}]
)
def test_stored_values_of_a_tiff(tmp_path, dtype, options):
    values = (np.random.default_rng(0).random((21, 37, 3)) * 250).astype(dtype)
    stored = np.moveaxis(values, -1, 0) if "planarconfig" in options else values
    tifffile.imwrite(file := io.BytesIO(), stored, photometric="rgb", **options)
    ours = decoded(tmp_path, file.getvalue(), bw.Image(None))
    assert ours.dtype == dtype
    assert np.array_equal(ours, values)


def test_a_tiff_with_jpeg_compression(tmp_path):
    file = encoded(photo(0), "TIFF", compression="jpeg")
    assert errors(decoded(tmp_path, file), pillow(file))[0] < 1


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "TIFF"])
def test_the_first_frame_is_taken(tmp_path, kind):
    more = [Image.fromarray(photo(1))]
    file = encoded(photo(0), kind, save_all=True, append_images=more, lossless=True)
    assert np.array_equal(decoded(tmp_path, file), photo(0))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(fresh, kind, orientation):
    (exif := Image.Exif())[0x0112] = orientation
    file = encoded(photo(0, 90, 130), kind, exif=exif, quality=95, lossless=True)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(file))))
    assert np.array_equal(decoded(fresh(), file), upright)
    assert decoded(fresh(), file, bw.Image(orient=False)).shape == (90, 130, 3)

    plan = bw.plan(image=lambda x: bw.ops.random_resized_crop(x, (20, 30)))
    crops = [
        by_row(bw.Loader(pictures_in(fresh(), [own] * 6), 6, transform=plan))
        for own in (file, encoded(upright))
    ]
    assert np.array_equal(*(list(own.values()) for own in crops))


def test_a_mask_keeps_its_labels(tmp_path):
    labels = np.random.default_rng(0).choice([0, 3, 255], (30, 40)).astype(np.uint8)
    (picture := Image.fromarray(labels)).putpalette(list(range(256))[::-1] * 3)
    ours = decoded(tmp_path, encoded(picture), bw.Image(mask=True, size=(16, 96)))
    assert np.array_equal(ours[..., 0], picture.resize((96, 16), Image.NEAREST))


def test_a_draft_is_close_to_the_exact_picture(fresh):
    file = encoded(photo(0, 600, 800), "JPEG", quality=90)
    exact, draft = (
        decoded(fresh(), file, bw.Image(size=(70, 90), draft=draft)) for draft in (False, True)
    )
    assert 0 < errors(exact, draft)[0] < 1.5


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "BMP"])
def test_a_cut_file_is_named(fresh, kind):
    file = encoded(photo(0), kind, quality=95)
    for length in (0, 1, 20, len(file) // 2, len(file) * 9 // 10):
        with pytest.raises(bw.Error, match=r"0001\.jpg"):
            pictures_in(fresh(), [file, file[:length]])[:]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "BMP"])
def test_damage_gives_an_error_or_a_picture(fresh, kind):
    rng, file = np.random.default_rng(0), np.frombuffer(encoded(photo(0), kind, quality=95), "u1")
    copies = np.tile(file, (150, 1))
    for nth, copy in enumerate(copies):
        copy[rng.integers(0, 700 if nth % 2 else len(file), 3)] = rng.integers(0, 256, 3)
    ds = pictures_in(fresh(), [own.tobytes() for own in (file, *copies)], bw.Image(size=(8, 8)))
    for row in range(len(ds)):
        try:
            assert ds.take([row])["image"].shape == (1, 8, 8, 3)
        except bw.Error as failure:
            assert f"{row:04}.jpg" in str(failure)
            assert "panic" not in str(failure)


def test_a_file_is_judged_by_its_content(fresh):
    assert np.array_equal(decoded(fresh(), encoded(photo(0), "PNG")), photo(0))
    for content, hint in [(b"<html>404</html>", "web page"), (encoded(photo(0), "GIF"), "GIF")]:
        with pytest.raises(bw.Error, match=rf"0001\.jpg.*{hint}"):
            pictures_in(fresh(), [encoded(photo(0)), content])[:]


def test_a_huge_picture_is_refused_from_its_header(fresh):
    png, jpeg = bytearray(encoded(photo(0))), bytearray(encoded(photo(0), "JPEG"))
    png[16:24] = struct.pack(">II", 16001, 16001)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    frame = jpeg.index(b"\xff\xc0")
    jpeg[frame + 5 : frame + 9] = struct.pack(">HH", 16001, 16001)
    for file in (png, jpeg):
        with pytest.raises(bw.Error, match=r"0000\.jpg.*256 million"):
            decoded(fresh(), bytes(file))


def test_stored_values_must_be_alike(tmp_path):
    files = [encoded(photo(0)), encoded(photo(0)[..., 0])]
    with pytest.raises(bw.Error, match=r"0001\.jpg.*1 channel.*RGB"):
        pictures_in(tmp_path, files, bw.Image(None))[:]
