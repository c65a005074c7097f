"""`fit` and `predict` on tables with categories, times, gaps and ids."""

import io
import json
import pickle

import batchwell as bw
import numpy as np
import pandas as pd
import pytest
from helpers import command
from sklearn.linear_model import LogisticRegression


def fitted(*arguments):
    done = command("fit", *arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def predicted(*arguments):
    done = command("predict", *arguments)
    assert done.returncode == 0, done.stderr
    return pd.read_csv(io.StringIO(done.stdout), dtype=str, keep_default_na=False)


def test_penguins_need_only_their_label(corpus):
    path = corpus / "csv/palmerpenguins/penguins.csv"
    found, frame = fitted(path, "--y", "species"), pd.read_csv(path)
    assert found["test_accuracy"] >= 0.97
    assert (found["x"], found["categories"]) == (list(frame)[1:], ["island", "sex"])
    train, test = (part[:]["species"].to_list() for part in bw.open(path).split([0.8, 0.2]))
    assert found["baseline_accuracy"] == test.count(max(train, key=train.count)) / len(test)


def shops(rows, seed=0):
    rng = np.random.default_rng(seed)
    city, plan, shop = (rng.integers(0, count, rows) for count in (60, 5, 12))
    effects = np.random.default_rng(1).normal(0, 1.5, (3, 60))
    odds = effects[0, city] + effects[1, plan] + effects[2, shop] + rng.logistic(size=rows)
    return pd.DataFrame(
        {
            "id": [f"{row:05}" for row in range(rows)],
            "line": np.arange(rows) + 1,
            "city": [f"city {n}" for n in city],
            "plan": np.array(["a", "b", "c", "=d", None])[plan],
            "shop_id": 100 + shop,
            "age": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(40, 9, rows)),
            "note": [f"call {row} again" for row in range(rows)],
            "unused": np.nan,
            "stays": np.where(odds > 0, "yes", "no"),
        }
    )


def test_categories_are_learnt_as_by_one_hot_logistic_regression(tmp_path):
    frame, path, model = shops(4000), tmp_path / "shops.csv", tmp_path / "model.safetensors"
    frame.to_csv(path, index=False)
    found = fitted(path, "--y", "stays", "--out", model)
    assert found["categories"] == ["city", "plan", "shop_id"]
    assert sorted(found["left_out"]) == ["id", "line", "note", "unused"]
    train, test = (part[:]["line"] - 1 for part in bw.open(path).split([0.8, 0.2]))
    x = pd.get_dummies(frame[found["categories"]].astype(str)).to_numpy()
    theirs = LogisticRegression(max_iter=1000).fit(x[train], frame.stays[train])
    assert found["test_accuracy"] >= theirs.score(x[test], frame.stays[test]) - 0.02
    assert found["test_accuracy"] > found["baseline_accuracy"] + 0.1

    # Another file has its categories in another order, and some new ones.
    new = frame.iloc[test[::-1]].drop(columns="stays").reset_index(drop=True)
    new.loc[:2, ["city", "shop_id"]] = ["nowhere", 7]
    new.astype({"city": "category"}).to_parquet(tmp_path / "new.parquet")
    out = predicted(tmp_path / "new.parquet", "--model", model, "--keep", "id,plan")
    assert list(out) == ["id", "plan", "prediction"] and out.id.tolist() == new.id.tolist()
    assert set(out.plan) == {"a", "b", "c", "'=d", ""}
    whole = predicted(path, "--model", model).prediction
    assert out.prediction[3:].tolist() == whole[test[::-1][3:]].tolist()
    assert (whole[test] == frame.stays[test]).mean() == found["test_accuracy"]

    told = command("fit", path, "--y", "stays", "--epochs", 1).stdout
    assert '"id" is left out: it looks like an id' in told and "the commonest class" in told


def test_text_that_looks_like_numbers_stays_text_in_predict(tmp_path):
    (tmp_path / "a.csv").write_text("v,y\n" + "1.1,a\n1.10,b\nbeta,a\n" * 20)
    (tmp_path / "new.csv").write_text("v,cost\n1.10,2.50\n1.1,3\n")
    fitted(tmp_path / "a.csv", "--y", "y", "--out", model := tmp_path / "model")
    out = predicted(tmp_path / "new.csv", "--model", model, "--keep", "cost")
    assert out.to_numpy().tolist() == [["2.50", "b"], ["3", "a"]]


def test_times_give_their_calendar(tmp_path):
    minutes = np.random.default_rng(0).integers(0, 10**6, 3000)
    times = pd.Series(pd.Timestamp("1969-06-01") + pd.to_timedelta(minutes, "min"))
    load = (
        5 * (times.dt.weekday >= 5) + 3 * (times.dt.hour == 18) + times.dt.month % 2 + minutes / 1e6
    )
    pd.DataFrame({"at": times, "load": load}).to_csv(tmp_path / "load.csv", index=False)
    found = fitted(tmp_path / "load.csv", "--y", "load")
    assert found["test_rmse"] < 0.1 and found["baseline_rmse"] == pytest.approx(load.std(), 0.1)


@pytest.mark.parametrize("make", [bw.models.linear, bw.models.mlp])
@pytest.mark.parametrize("x", [["city"], ["city", "wait", "age"]])
def test_a_saved_model_keeps_its_vocabulary(make, x, tmp_path):
    frame = shops(600)
    frame["wait"] = pd.to_timedelta(frame.line, "h")
    frame["price"] = frame.city.str[5:].astype(int) * 10.5 + 1000
    ds = bw.from_arrays(frame)
    model = bw.fit(make(ds, x, "price"), bw.Loader(ds, 32, shuffle=True), 40)
    assert model.evaluate(ds)["rmse"] < frame.price.std() / 5
    assert model.vocabularies == {"city": sorted(set(frame.city))}
    model.save(tmp_path / "model")
    for again in (bw.models.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert again.predict(ds) == pytest.approx(model.predict(ds), rel=1e-5)


def test_a_table_of_ids_alone_is_refused(tmp_path):
    shops(50)[["id", "stays"]].to_csv(tmp_path / "ids.csv", index=False)
    done = command("fit", tmp_path / "ids.csv", "--y", "stays")
    assert done.returncode and "--x" in done.stderr and "looks like an id" in done.stderr
