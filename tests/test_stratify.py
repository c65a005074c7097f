"""Splits and weights by the classes of one or more columns."""

import pickle

import batchwell as bw
import numpy as np
import pytest
from helpers import flat


def table(rows, seed):
    rng = np.random.default_rng(seed)
    labels = np.minimum(rng.geometric(0.3, rows), 12)
    sites = rng.choice(["north", "south", None], rows, p=[0.7, 0.2, 0.1]).tolist()
    columns = {"row": np.arange(rows), "label": labels, "site": sites}
    return bw.from_arrays(columns | {"patient": rng.integers(0, rows // 4, rows)}), labels, sites


@pytest.mark.parametrize("seed", range(12))
def test_each_part_has_its_size_and_its_share_of_each_class(seed):
    ds, labels, sites = table(200 + 37 * seed, seed)
    sizes = [[0.8, 0.2], [0.5, 0.3, 0.0, 0.2], [0.2] * 5][seed % 3]
    names = ["label", "site"][: 1 + seed % 2]
    classes = (
        np.array([f"{a} {b}" for a, b in zip(labels, sites, strict=True)]) if seed % 2 else labels
    )
    parts = pickle.loads(pickle.dumps(ds.split(sizes, seed, stratify=names)))
    assert list(map(len, parts)) == list(map(len, ds.split(sizes)))
    assert sorted(flat(part[:]["row"].tolist() for part in parts)) == list(range(len(ds)))
    for part in parts:
        for name, count in zip(*np.unique(classes, return_counts=True), strict=True):
            found = (classes[part[:]["row"]] == name).sum()
            assert abs(found - count * len(part) / len(ds)) < (1.001 if len(sizes) == 2 else 2)
    assert (
        ds.split(sizes, seed + 1, stratify=names)[1][:]["row"].tolist()
        != parts[1][:]["row"].tolist()
    )


def test_groups_stay_whole_in_a_stratified_split():
    patients = np.arange(600) // 3
    ds = bw.from_arrays({"patient": patients, "ill": patients % 20 == 0})
    for seed in range(5):
        train, test = (part[:] for part in ds.split([0.8, 0.2], seed, "patient", stratify="ill"))
        assert not set(train["patient"]) & set(test["patient"])
        assert (len(test["ill"]), test["ill"].sum()) == (120, 6)


def test_what_cannot_be_stratified_is_refused():
    ds = table(100, 0)[0]
    for options, message in [
        ({"stratify": "row"}, "into bins"),
        ({"stratify": "label", "shuffle": False}, "shuffles"),
        ({"stratify": "lable"}, "no column"),
    ]:
        with pytest.raises(bw.Error, match=message):
            ds.split([0.5, 0.5], **options)


def test_weights_balance_the_combinations_of_columns():
    ds, labels, sites = table(4000, 0)
    keys = np.array([f"{a} {b}" for a, b in zip(labels, sites, strict=True)])
    _, classes, counts = np.unique(keys, return_inverse=True, return_counts=True)
    loader = pickle.loads(pickle.dumps(bw.Loader(ds, 4000, weights=["label", "site"])))
    (ours,), (by_hand,) = loader, bw.Loader(ds, 4000, weights=1 / counts[classes])
    assert ours.rows.tolist() == by_hand.rows.tolist()
