"""A file for each sample, and random patches."""

import batchwell as bw
import numpy as np
import pytest
from helpers import assert_same, write_h5
from hypothesis import given
from hypothesis import strategies as st


def write_scans(folder, shapes, **options):
    scans = [np.arange(2 * np.prod(s), dtype="i4").reshape(2, *s) + n for n, s in enumerate(shapes)]
    for nth, scan in enumerate(scans):
        write_h5(folder / f"{nth}.h5", scan=(scan, options), mask=(-scan[0], options), label=nth)
    return scans


def test_each_file_is_a_row_and_differing_shapes_are_lists(tmp_path):
    scans = write_scans(tmp_path, [(3, 4, 5), (3, 4, 5), (6, 2, 5)])
    ds = bw.open(tmp_path, rows="file")
    assert (ds.schema["scan"].kind, ds.schema["mask"].shape) == ("arrays", (None, None, 5))
    for batch in bw.Loader(ds, 2, shuffle=True, to="torch"):
        assert batch["label"].tolist() == batch.rows.tolist()
        for scan, row in zip(batch["scan"], batch.rows, strict=True):
            assert_same(scan.numpy(), scans[row])
    assert_same(ds[2]["scan"], scans[2])
    assert_same(bw.open(tmp_path / "[01].h5", rows="file")[:]["scan"], np.stack(scans[:2]))


SHAPES = st.tuples(st.integers(3, 9), st.integers(4, 9))
LAYOUTS = st.sampled_from([{}, {"chunks": True, "compression": "gzip"}])


@pytest.mark.filterwarnings("ignore::batchwell.Warning")
@given(
    st.lists(SHAPES, min_size=1, max_size=3), st.integers(1, 5), LAYOUTS, st.sampled_from([10, 30])
)
def test_patches_have_one_origin_for_all_columns(fresh, shapes, per_row, options, memory):
    scans = write_scans(folder := fresh(), shapes, **options)
    view = bw.open(folder, rows="file").patches((3, 4), per_row)
    loader = bw.Loader(view.select([*view.columns, "@origin"]), 4, True, memory_bytes=1 << memory)
    assert len(view) == len(scans) * per_row
    for batch in [*loader, *loader]:
        assert batch["label"].tolist() == (batch.rows // per_row).tolist()
        for at, (y, x) in enumerate(batch["@origin"]):
            assert_same(batch["scan"][at], scans[batch["label"][at]][:, y : y + 3, x : x + 4])
        assert_same(batch["mask"], -batch["scan"][:, 0])


def test_patches_move_with_the_epoch_and_survive_a_resume(tmp_path):
    write_scans(tmp_path, [(5, 6)])
    view = bw.open(tmp_path, rows="file").patches((3, 4), 200)
    loader, again = (bw.Loader(view, 200) for _ in range(2))
    (first,) = loader
    again.load_state_dict(loader.state_dict())
    (second,) = loader
    assert_same(next(iter(again))["scan"], second["scan"])
    assert not np.array_equal(first["scan"], second["scan"])
    assert set(first["scan"][:, 0, 0, 0]) == {y * 6 + x for y in range(3) for x in range(3)}


@pytest.mark.parametrize("over", ["files", "rows", "windows"])
def test_only_the_chunks_touched_are_read(tmp_path, over):
    volume = np.arange(64 * 128 * 128, dtype="i4").reshape(64, 128, 128)
    write_h5(path := tmp_path / "a.h5", x=(volume, {"chunks": (8, 16, 16), "compression": "gzip"}))
    view = {
        "files": lambda: bw.open(path, rows="file").patches((4, 8, 8)),
        "rows": lambda: bw.open(path).subset([9]).patches((8, 8)),
        "windows": lambda: bw.open(path).windows(4).subset([9]).patches((8, 8)),
    }[over]()
    (batch,) = loader = bw.Loader(view)
    z, y, x = np.unravel_index(batch["x"].flat[0], volume.shape)
    expected = volume[z : z + 4, y : y + 8, x : x + 8]
    assert_same(batch["x"][0], expected[0] if over == "rows" else expected)
    assert loader.stats()["bytes_decoded"] <= 8 * (8 * 16 * 16 * 4)


def test_axes_and_columns_say_what_is_cut(tmp_path):
    image = np.arange(2 * 9 * 8 * 3).reshape(2, 9, 8, 3)
    ds = bw.open(
        write_h5(tmp_path / "a.h5", image=image, mask=image[..., 0], pose=np.ones((2, 4, 4)))
    )
    with pytest.raises(ValueError, match=r'"mask" has the shape \(9, 8\).*axes='):
        ds.patches((2, 2))
    with pytest.raises(ValueError, match=r"too small for a patch of \(10, 2\)"):
        ds.select("mask").patches((10, 2))
    batch = ds.patches((5, 2), axes="first", columns=["image", "mask"])[:]
    assert (batch["image"].shape, batch["pose"].shape) == ((2, 5, 2, 3), (2, 4, 4))
    assert_same(batch["image"][..., 0], batch["mask"])
    padded = ds.select("mask").windows(2, pad=True).patches((3, 3))[:]
    assert padded.missing("mask").tolist() == [[False, False], [False, True]]
