"""NIfTI files against nibabel, and the patches and tiles that are cut from volumes."""

import pickle

import batchwell as bw
import nibabel
import numpy as np
import pytest
from helpers import assert_same, every_way


def assert_equals_nibabel(path):
    kind = nibabel.Nifti2Image if "dconn" in path.name else nibabel
    theirs, ours = kind.load(path), bw.open(path, rows="file")[0]
    volume = np.asarray(theirs.dataobj)
    if volume.dtype.names:
        volume = np.stack([volume[name] for name in volume.dtype.names], -1)
    assert_same(ours["volume"], volume)
    np.testing.assert_allclose(ours["affine"], theirs.affine, atol=1e-5)


def test_the_corpus_equals_nibabel(corpus):
    paths = [path for path in corpus.glob("nifti/*/*") if path.suffix != ".img"]
    assert len(paths) > 20
    for path in paths:
        assert_equals_nibabel(path)


@pytest.mark.parametrize("seed", range(30))
def test_random_files_equal_nibabel(seed, tmp_path):
    rng = np.random.default_rng(seed)
    kind = [nibabel.Nifti1Image, nibabel.Nifti2Image, nibabel.Nifti1Pair][seed % 3]
    header = kind.header_class(endianness="<>"[seed % 2])
    header.set_data_dtype(rng.choice(["u1", "i2", "i4", "f4", "f8"]))
    volume = rng.integers(0, 100, rng.integers(1, 9, rng.integers(2, 6)))
    image = kind(volume * rng.choice([1, 0.37]), None, header)
    affine = np.eye(4)
    affine[:3] = np.c_[np.linalg.qr(rng.normal(size=(3, 3)))[0] * [1, 2, 3], rng.normal(size=3)]
    [image.set_sform, image.set_qform, lambda *_: None][rng.integers(3)](affine, 1)
    ending = (".hdr" if seed % 3 == 2 else ".nii") + rng.choice(["", ".gz"])
    image.to_filename(path := tmp_path / f"a{ending}")
    assert_equals_nibabel(path)


@pytest.mark.parametrize("ending", [".nii", ".nii.gz"])
def test_a_cut_file_is_named(ending, tmp_path):
    volume = np.random.default_rng(0).random((9, 9, 9))
    nibabel.Nifti1Image(volume, np.eye(4)).to_filename(path := tmp_path / f"a{ending}")
    content = path.read_bytes()
    for size in (100, len(content) - 20):
        path.write_bytes(content[:size])
        with pytest.raises(bw.FormatError, match=path.name):
            bw.open(path)[0]


SHAPES = [(20, 17, 12), (9, 30, 5), (16, 16, 16)]


@pytest.fixture(params=[".nii", ".nii.gz"])
def scans(tmp_path, request):
    volumes = [1 + np.arange(np.prod(shape), dtype="f4").reshape(shape) for shape in SHAPES]
    for folder in ("image", "mask"):
        (tmp_path / folder).mkdir()
    for nth, volume in enumerate(volumes):
        mask = np.zeros(volume.shape, "u1")
        mask[6, 7, 4] = nth < 2
        for folder, values in {"image": volume, "mask": mask}.items():
            nibabel.Nifti1Image(values, np.eye(4)).to_filename(
                tmp_path / f"{folder}/{nth}{request.param}"
            )
    sources = {name: tmp_path / name for name in ("image", "mask")}
    return bw.open(sources, {"image": "image/volume", "mask": "mask/volume"}), volumes


def box(volume, origin, shape):
    padded = np.pad(volume, [(0, length) for length in shape])
    return padded[tuple(slice(start, start + n) for start, n in zip(origin, shape, strict=True))]


def test_small_volumes_are_padded_and_marked(scans):
    ds, volumes = scans
    with pytest.raises(bw.errors.ArgumentError, match="pad=True"):
        ds.patches((10, 8, 8))
    patches = ds.patches((10, 8, 8), 5, pad=True).select(["image", "@row", "@origin"])
    loader = bw.Loader(pickle.loads(pickle.dumps(patches)), 4, True)
    for batch in [*loader, *loader, patches[:]]:
        for patch, row, origin in zip(*batch.values(), strict=True):
            assert_same(patch, box(volumes[row], origin, (10, 8, 8)))
        assert np.array_equal(batch.missing("image"), batch["image"] == 0)


def test_a_share_of_patches_is_centred_on_the_mask(scans):
    patches = scans[0].patches((3, 3, 1), 600, around="mask", share=0.33)
    centred = pickle.loads(pickle.dumps(patches))[:]["mask"][:, 1, 1, 0].reshape(3, -1).mean(1)
    assert centred == pytest.approx([0.33, 0.33, 0], abs=0.06)
    always = scans[0].subset([0, 1]).patches((8, 16, 5), 9, around="mask", share=1)
    assert (always[:]["mask"].sum((1, 2, 3)) == 1).all()
    with pytest.raises(bw.errors.ArgumentError, match="share must be from 0 to 1"):
        scans[0].patches((3, 3, 3), around="mask", share=33)


@pytest.mark.parametrize("overlap", [0, 0.25, 0.5])
def test_tiles_put_each_volume_together_again(scans, overlap):
    ds, volumes = scans
    tiles = pickle.loads(pickle.dumps(ds.select(["image"]).tiles((8, 8, 8), overlap)))
    whole = [np.zeros(np.maximum(shape, 8)) for shape in SHAPES]
    for batch in bw.Loader(tiles, 5, True):
        for tile, row, (x, y, z) in zip(
            batch["image"], batch["@row"], batch["@origin"], strict=True
        ):
            whole[row][x : x + 8, y : y + 8, z : z + 8] = tile
    for found, volume in zip(whole, volumes, strict=True):
        assert np.array_equal(found, box(volume, (0, 0, 0), found.shape))
    step = 8 * (1 - overlap)
    assert len(tiles) == (np.ceil((np.maximum(SHAPES, 8) - 8) / step) + 1).prod(1).sum()
    assert len(every_way(tiles.select(["@origin"]))["@origin"]) == len(tiles)


def test_sidecars_are_passed_over_and_scans_stack_as_channels(scans, tmp_path):
    (tmp_path / "image/0.json").write_text('{"EchoTime": 1}')
    assert bw.open(tmp_path / "image").columns == ["volume", "affine"]
    tiles = scans[0].tiles((8, 8, 8))
    stacked = tiles.stack("x", ["image", "mask"])[:]["x"]
    assert np.array_equal(stacked, np.stack([tiles[:]["image"], tiles[:]["mask"]], 1))
    (last,) = (tmp_path / "mask").glob("2.*")
    last.rename(last.with_name(last.name.replace("2", "7")))
    with pytest.warns(bw.Warning, match=r"2\.nii.* is paired with .*7\.nii"):
        bw.open({name: tmp_path / name for name in ("image", "mask")})
