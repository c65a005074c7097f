"""From files of variables and years to a training batch, against xarray."""

import datetime
import pickle
import runpy
from pathlib import Path

import batchwell as bw
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import assert_same, command, every_way, write_h5

TIMES = pd.date_range("2019-12-27", "2020-01-05", freq="6h")
AXES = {
    "level": [1000, 850, 700, 500],
    "lat": np.arange(70, 19, -10.0),
    "lon": np.arange(0, 360, 30.0),
}


@pytest.fixture(scope="module")
def era(tmp_path_factory):
    """A file for each variable and year, the same as one store, and the static fields."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("era")

    def field(*axes):
        return axes, rng.normal(5, 3, [len(AXES.get(axis, TIMES)) for axis in axes]).astype("f4")

    upper, surface = ("time", *AXES), ("time", "lat", "lon")
    data = xr.Dataset(
        {"t": field(*upper), "u": field(*upper), "t2m": field(*surface)}, {"time": TIMES, **AXES}
    )
    (folder / "files").mkdir()
    for name, year in [(name, year) for name in data for year in ("2019", "2020")]:
        data[[name]].sel(time=year).to_netcdf(folder / f"files/{name}_{year}.nc")
    data.to_zarr(folder / "all.zarr", zarr_format=2, encoding={"t": {"chunks": (5, 1, 2, 4)}})
    static = xr.Dataset({"land": field("lat", "lon")}, {n: AXES[n] for n in ("lat", "lon")})
    static.expand_dims(time=TIMES[:1]).to_netcdf(folder / "static.nc")
    return folder, data.merge(static)


@pytest.fixture(params=["files", "all.zarr"])
def source(era, request):
    return era[0] / request.param


def test_files_of_variables_and_years_open_in_one_call(era):
    folder, data = era
    for columns in (None, ["u", "t2m", "time"], ["t"], {"a": "t", "b": "u"}):
        ds = pickle.loads(pickle.dumps(bw.open(folder / "files", columns)))
        for name in ds.columns:
            stored = columns[name] if isinstance(columns, dict) else name
            assert np.array_equal(ds[:][name], data[stored])
        assert len(ds.filter(bw.col("time") < "2020")) == 20
    ds = bw.open(folder / "files/*.nc", types={"u": "float16"})
    assert set(every_way(ds)) == {"t", "u", "t2m", "time"} and ds.schema["u"].dtype == "f2"
    assert ds.constants["level"].tolist() == AXES["level"]


def test_a_variable_that_lacks_a_year_is_named(era):
    files = [path for path in sorted((era[0] / "files").iterdir()) if path.name != "u_2020.nc"]
    with pytest.raises(bw.errors.ArgumentError, match=r'"u" \(.*u_2019.nc\) have 20 values'):
        bw.open(files)
    assert len(bw.open(files, coords={"time": "2019"})) == 20
    with pytest.raises(bw.errors.UnknownKeyError, match='no column "w"'):
        bw.open(files, ["t", "u", "w"])


@pytest.mark.parametrize(
    ("coords", "selection"),
    [
        ({"level": [500, 1000, 850]}, None),
        ({"level": 700, "lat": 40}, None),
        ({"lat": (30, 60)}, {"lat": slice(60, 30)}),
        ({"lat": slice(45, None), "lon": (30, 100)}, {"lat": [70, 60, 50], "lon": [30, 60, 90]}),
        ({"lon": (-60, 40)}, {"lon": [300, 330, 0, 30]}),
        (
            {"lon": (300, 40), "level": np.array([500, 850])},
            {"lon": [300, 330, 0, 30], "level": [500, 850]},
        ),
        ({"time": "2020"}, None),
        (
            {"time": ("2019-12-30", "2020-01-02"), "level": 850},
            {"time": slice("2019-12-30", "2020-01-02"), "level": 850},
        ),
        ({"time": [TIMES[30], np.datetime64("2019-12-27T06:00")]}, {"time": TIMES[[30, 1]]}),
    ],
)
def test_coords_select_as_xarray_does(era, source, coords, selection):
    expected = era[1].sel(selection or coords)
    ds = pickle.loads(pickle.dumps(bw.open(source, coords=coords, constants=era[0] / "static.nc")))
    for batch in bw.Loader(ds, 7, True):
        for name in ("t", "u", "t2m", "time"):
            assert np.array_equal(batch[name], expected[name][batch.rows])
    assert len(ds) == len(expected.time)
    for name in ("land", "level", "lat", "lon"):
        assert np.array_equal(ds.constants[name], expected[name])


@pytest.mark.parametrize(
    ("coords", "message"),
    [
        ({"level": 800}, "no value 800; the nearest is 850"),
        ({"time": "2021"}, "the nearest is 2020-01-05"),
        ({"lat": (0, 10)}, "6 values from 70 to 20"),
        ({"height": 2}, 'no dimension "height"'),
        ({"lat": "north"}, "give a number"),
        ({"lat": (1, 2, 3)}, "square brackets"),
    ],
)
def test_an_absent_coordinate_is_an_error(source, coords, message):
    with pytest.raises(bw.Error, match=message):
        bw.open(source, coords=coords)


def test_static_fields_on_another_grid_are_refused(era, tmp_path):
    era[1][["land"]].sortby("lat").to_netcdf(tmp_path / "flipped.nc")
    with pytest.raises(bw.errors.ArgumentError, match=r'flipped\.nc.*"lat" differs'):
        bw.open(era[0] / "all.zarr", constants=tmp_path / "flipped.nc")


def test_stack_standardises_channels_by_the_training_split(era, source):
    data, names = era[1].sel(level=[500, 850]), ["t2m", "t", "land", "u"]
    ds = bw.open(source, coords={"level": [500, 850]}, constants=era[0] / "static.nc")
    land = data["land"].broadcast_like(data["t2m"]).values[:, None]
    expected = np.concatenate([data["t2m"].values[:, None], data["t"], land, data["u"]], 1)
    plain = ds.stack("x", names)
    assert plain.columns == ["x", "time"]
    assert plain.schema["x"].channels == ["t2m", "t_500", "t_850", "land", "u_500", "u_850"]
    assert_same(plain[:]["x"], expected)

    known = expected[:20].astype("f8")
    mean, std = known.mean((0, 2, 3), keepdims=True), known.std((0, 2, 3), keepdims=True)
    test = ds.filter(bw.col("time") >= "2020").stack("x", names, ds.filter(bw.col("time") < "2020"))
    found = every_way(pickle.loads(pickle.dumps(test)))["x"]
    np.testing.assert_allclose(found, (expected[20:] - mean) / std, atol=1e-5)
    with pytest.raises(bw.StaleError):
        bw.Loader(test, 4).load_state_dict(
            bw.Loader(ds.filter(bw.col("time") >= "2020").stack("x", names), 4).state_dict()
        )


def test_stack_keeps_missing_values_and_refuses_other_grids():
    ds = bw.from_arrays(
        {
            "a": np.ma.masked_equal([1, 2, 3], 2),
            "b": [0.5, 0.5, 0.5],
            "c": np.ones((3, 2, 2)),
            "d": np.ones((3, 2, 3)),
            "e": ["x", "y", "z"],
        }
    )
    batch = ds.stack("x", ["a", "b"], ds)[:]
    np.testing.assert_array_equal(batch["x"], [[-1, 0], [np.nan, 0], [1, 0]])
    assert batch.missing("x").sum() == 1
    for columns in (["c", "d"], ["a", "c"], ["a", "e"]):
        with pytest.raises(bw.Error, match="stack"):
            ds.stack("x", columns)


@pytest.mark.filterwarnings("ignore:there are no windows")
@pytest.mark.parametrize("seed", range(25))
def test_windows_by_duration_are_those_whose_times_are_all_there(seed):
    rng = np.random.default_rng(seed)
    hours = 3 * np.flatnonzero(rng.random(80) < rng.uniform(0.5, 1.1))
    before, after = -3 * rng.choice(6, 2, replace=False), 3 * rng.choice(9, 2, replace=False)
    ds = bw.from_arrays({"hour": hours, "time": np.datetime64("2020", "s") + hours.astype("m8[h]")})
    offsets = {
        "x": ("hour", [f"{own}h" for own in before]),
        "y": ("hour", [datetime.timedelta(hours=int(after[0])), np.timedelta64(after[1], "h")]),
    }
    anchors = [hour for hour in hours if np.isin(hour + np.r_[before, after], hours).all()]
    found = every_way(pickle.loads(pickle.dumps(ds.windows(offsets))), threads=(2,))
    assert found == {
        "x": [list(at + before) for at in anchors],
        "y": [list(at + after) for at in anchors],
    }


def test_windows_by_duration_use_the_coordinate_and_refuse_disorder(era, source):
    ds = bw.open(source, ["t2m"]).subset(np.arange(len(TIMES)) % 2 == 0)
    pairs = ds.windows({"x": ("t2m", ["-12h", 0]), "y": ("t2m", ["1d"])})
    assert np.array_equal(pairs[:]["y"][:, 0], era[1]["t2m"][6::2])
    with pytest.warns(bw.Warning, match="no windows"):
        assert not len(ds.windows({"x": ("t2m", ["6h"])}))
    with pytest.raises(bw.errors.ArgumentError, match="row 1 is not after"):
        ds.subset([3, 2]).windows({"x": ("t2m", ["12h"])})
    with pytest.raises(bw.errors.ArgumentError, match="all offsets must be durations"):
        ds.windows({"x": ("t2m", ["12h", 1])})


def test_a_filter_on_time_reads_no_fields(era, tmp_path):
    era[1][["t"]].to_zarr(tmp_path / "a.zarr", zarr_format=2)
    for chunk in (tmp_path / "a.zarr/t").glob("[0-9]*"):
        chunk.write_bytes(b"damaged")
    assert len(bw.open(tmp_path / "a.zarr", ["t"]).filter(bw.col("time") >= "2020")) == 17


@pytest.mark.filterwarnings("ignore:.*as numbers")
@pytest.mark.parametrize("calendar", ["noleap", "360_day", "all_leap"])
def test_model_calendars_have_dates_filters_and_windows(calendar, tmp_path):
    times = xr.date_range("1999-12-20T12", periods=100, calendar=calendar, use_cftime=True)
    data = xr.Dataset({"day": ("time", np.arange(100))}, {"time": times})
    for year in ("1999", "2000"):
        data.sel(time=year).to_netcdf(tmp_path / f"{year}.nc")
    dates = [time.isoformat() for time in times]
    assert every_way(bw.open(tmp_path, types={"time": str}))["time"] == dates
    ds = bw.open(tmp_path)
    assert np.array_equal(ds[:]["time"], np.arange(100))
    assert np.array_equal(
        bw.concat([bw.open(file) for file in ds.files])[:]["time"], np.arange(100)
    )
    february = data.sel(time="2000-02")["day"]
    assert np.array_equal(bw.open(tmp_path, coords={"time": "2000-02"})[:]["day"], february)
    since, until = bw.col("time") >= "2000-02", bw.col("time") < np.datetime64("2000-03-01")
    assert np.array_equal(ds.filter(since & until)[:]["day"], february)
    assert ds.windows({"x": ("day", ["0d", "30d"])})[:]["x"].tolist() == [
        [n, n + 30] for n in range(70)
    ]
    with pytest.raises(bw.errors.ArgumentError, match=f"{calendar} calendar, which has no date"):
        ds.filter(bw.col("time") > "2000-02-31")

    first, second = (bw.open(file, {"time": "time", file: "day"}) for file in ds.files)
    with pytest.raises(bw.Error, match="count time from different dates"):
        first.join(second, on="time")
    as_dates = bw.open(tmp_path, types={"time": "datetime64[s]"})
    if calendar == "360_day":
        with pytest.raises(bw.Error, match="has no date 2000-02-30"):
            as_dates[:]
    else:
        assert np.array_equal(as_dates[:]["time"], np.array(dates, "M8[s]"))


@pytest.mark.parametrize("chunks", [None, (1, 2, 4, 3), (2, 7, 2, 3)])
def test_steps_count_along_two_axes_and_windows_stay_in_a_trajectory(chunks, tmp_path):
    u = np.arange(6 * 7 * 12, dtype="f4").reshape(6, 7, 4, 3)
    for nth, part in enumerate([slice(4), slice(4, 6)]):
        options = {"chunks": chunks, "compression": "gzip"} if chunks else {}
        write_h5(
            tmp_path / f"{nth}.h5", u=(u[part], options), nu=np.arange(6)[part], x=np.arange(4)
        )
    assert bw.open(tmp_path, rows="steps").columns == ["u"]
    ds = pickle.loads(pickle.dumps(bw.open(tmp_path, ["u", "nu", "@episode"], rows="steps")))
    found, trajectory = every_way(ds), np.arange(6).repeat(7).tolist()
    assert found == {"u": u.reshape(42, 4, 3).tolist(), "nu": trajectory, "@episode": trajectory}
    pairs = ds.windows({"x": ("u", [0, 1])})
    assert np.array_equal(pairs[:]["x"], np.stack([u[:, :-1], u[:, 1:]], 2).reshape(36, 2, 4, 3))
    batch = ds.patches((2, 2)).select(["u", "@origin"])[:]
    for row, (patch, (y, x)) in enumerate(zip(batch["u"], batch["@origin"], strict=True)):
        assert np.array_equal(patch, u[divmod(row, 7)][y : y + 2, x : x + 2])
    assert command("head", tmp_path, "--row-per-step").returncode == 0
    with h5py.File(tmp_path / "0.h5", "a") as file:
        file["turned"] = np.zeros((7, 4))
    with pytest.raises(bw.errors.ArgumentError, match="4 trajectories of 7 steps"):
        bw.open(tmp_path / "0.h5", ["u", "turned"], rows="steps")


@pytest.mark.filterwarnings("error::batchwell.Warning")
def test_the_forecast_example_equals_xarray(era, source):
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples/forecast.py"))
    data = era[1].sel(level=[500, 700, 850], lat=slice(60, 30), lon=[330, 0, 30]).astype("f8")
    x = xr.concat([data["t"], data["u"]], "level")
    known, grid = x.sel(time="2019"), ["time", "lat", "lon"]
    x = (x.drop_vars("level") - known.mean(grid).drop_vars("level")) / known.std(grid).drop_vars(
        "level"
    )
    for loader, year in zip(example["loaders"](source), ("2019", "2020"), strict=True):
        steps, served = x.sel(time=year).values, 0
        for batch in loader:
            rows = np.asarray(batch.rows)
            np.testing.assert_allclose(batch["input"], steps[rows[:, None] + [0, 1]], atol=1e-5)
            np.testing.assert_allclose(batch["target"], steps[rows[:, None] + [5]], atol=1e-5)
            served += len(rows)
        assert served == len(steps) - 5


def test_grids_and_channels_in_another_order_are_refused(era, tmp_path):
    square = era[1].isel(lon=slice(6))
    square[["t2m", "t"]].to_netcdf(rows := tmp_path / "rows.nc")
    square[["land"]].transpose().to_netcdf(tmp_path / "turned.nc")
    square[["land"]].rename(lat="y", lon="x").to_netcdf(tmp_path / "renamed.nc")
    with pytest.raises(bw.Error, match="one grid"):
        bw.open(rows, constants=tmp_path / "turned.nc").stack("x", ["t2m", "land"])
    with pytest.raises(bw.Error, match="none of the axes"):
        bw.open(rows, constants=tmp_path / "renamed.nc")
    with pytest.raises(bw.Error, match="channels"):
        bw.concat([bw.open(rows).stack("x", names) for names in (["t", "t2m"], ["t2m", "t"])])
    with pytest.raises(bw.Error, match="another order"):
        bw.concat([bw.open(rows, coords={"level": own}) for own in ([500, 850], [850, 500])])


@pytest.mark.parametrize("last", ["6h", "12h"])
def test_a_stride_in_time_keeps_its_phase_across_gaps(last):
    hours = np.delete(6 * np.arange(16), 4)
    ds = bw.from_arrays({"hour": hours, "time": np.datetime64("2020", "s") + hours.astype("m8[h]")})
    assert ds.windows({"x": ("hour", ["0h", last])}, stride=4)[:]["x"][:, 0].tolist() == [0, 48, 72]
