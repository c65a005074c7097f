import batchwell as bw
import numpy as np
import pytest
from helpers import flat, numbered, stream, write_h5


@pytest.mark.parametrize("shuffle", [False, "exact", bw.Blocks(8, 64)])
def test_rows_come_in_proportion_to_their_weights(tmp_path, shuffle):
    ds, weights = numbered(tmp_path / "a.h5", 200), np.arange(200) % 5 * (np.arange(200) < 190)
    loader = bw.Loader(ds, 32, shuffle, weights=weights)
    counts = np.array([np.bincount(flat(stream(loader)), minlength=200) for _ in range(150)])
    expected = 200 * weights / weights.sum()
    assert (counts.sum(1) == 200).all() and not counts[:, weights == 0].any()
    assert np.abs(counts - expected).max() < 2
    assert np.abs(counts.mean(0) - expected).max() < 0.25
    assert sorted(flat(stream(bw.Loader(ds, 32, shuffle, weights=[0.1] * 200)))) == list(range(200))


def test_weights_follow_a_reordered_view(tmp_path):
    view = numbered(tmp_path / "a.h5", 100).subset(np.arange(100)[::-1])
    (batch,) = bw.Loader(view, 100, bw.Blocks(4, 16), weights=np.arange(100) < 10)
    assert set(batch.rows) == set(range(10))
    assert (batch["y"] == 99 - batch.rows).all()


def test_a_column_balances_its_classes_and_decodes_little_twice(tmp_path):
    y = np.repeat([0, 1, 2], [180_000, 18_000, 2000])
    x = (np.repeat(y, 32).reshape(-1, 32), {"chunks": (100, 32), "compression": "gzip"})
    ds = bw.open(write_h5(tmp_path / "a.h5", x=x, y=y))
    loader = bw.Loader(ds, 256, shuffle=True, weights="y", memory_bytes=32 << 20)
    counts = np.array([np.bincount(batch["x"][:, 0], minlength=3) for batch in loader])
    assert np.abs(counts.sum(0) - 200_000 / 3).max() < 3
    assert counts[:-1].min() > 40
    assert loader.stats()["bytes_decoded"] < 1.5 * x[0].nbytes


def test_weighted_epochs_resume_across_ranks(tmp_path):
    ds, weights = numbered(tmp_path / "a.h5", 90), np.arange(90.0)

    def loader(state=None, **options):
        made = bw.Loader(ds, 8, bw.Blocks(4, 16), **{"weights": weights, **options})
        made.load_state_dict(state or made.state_dict())
        return made

    whole, first = stream(loader()), loader()
    batches = iter(first)
    served = flat(next(batches).rows.tolist() for _ in range(3))
    assert stream(loader(first.state_dict())) == whole[3:]
    for rank in range(3):
        served += flat(stream(loader(first.state_dict(), rank=rank, world_size=3)))
    assert sorted(served) == sorted(flat(whole))
    with pytest.raises(ValueError, match="other weights="):
        loader(first.state_dict(), weights=None)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 2], "2 weights.*3 rows"),
        ([1, -1, 1], "row 1 is -1"),
        ([1, 1, np.nan], "row 2"),
        ([0] * 3, "every"),
    ],
)
def test_bad_weights(tmp_path, weights, message):
    with pytest.raises(ValueError, match=message):
        bw.Loader(numbered(tmp_path / "a.h5", 3), weights=weights)
