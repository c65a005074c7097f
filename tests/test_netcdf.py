"""NetCDF equals xarray's decoding, on files that netCDF4 wrote."""

import batchwell as bw
import netCDF4
import numpy as np
import pytest
import xarray as xr
from helpers import assert_same
from hypothesis import given
from hypothesis import strategies as st

FORMATS = [
    "NETCDF4",
    "NETCDF4_CLASSIC",
    "NETCDF3_CLASSIC",
    "NETCDF3_64BIT_OFFSET",
    "NETCDF3_64BIT_DATA",
]


def write_month(path, start, days, packing=(0.5, 10.0, -99), chunks=None, lat=0, **time):
    with netCDF4.Dataset(path, "w") as file:
        for name, length in {"time": None, "lat": 40, "lon": 12}.items():
            file.createDimension(name, length)
        file.createVariable("lat", "f4", ["lat"])[:] = np.arange(40) + lat
        file.createVariable("height", "f8")[...] = 2
        file.createVariable("time", "f8", ["time"])[:] = np.arange(days)
        file["time"].setncatts({"units": f"days since {start}", **time})
        axes, (scale, offset, fill) = ["time", "lat", "lon"], packing
        t2m = file.createVariable("t2m", "i2", axes, zlib=True, chunksizes=chunks, fill_value=fill)
        t2m.setncatts({"scale_factor": scale, "add_offset": offset, "units": "K"})
        t2m.set_auto_maskandscale(False)
        t2m[:] = np.random.default_rng(days + fill % 100).integers(-100, 100, (days, 40, 12))
    return path


@pytest.fixture
def months(tmp_path):
    """The files, whose names sort out of order, and their values decoded one by one."""
    paths = [
        write_month(tmp_path / "jan.nc", "2001-01-01", 31, (0.5, 10.0, -99), (1, 40, 12)),
        write_month(tmp_path / "feb.nc", "2001-02-01", 28, (0.01, 270.0, 7), (5, 10, 12)),
        write_month(tmp_path / "mar.nc", "2001-03-01", 31, (3.0, -1.0, 0), (31, 7, 5)),
    ]
    return paths, xr.concat([xr.load_dataset(path) for path in paths], "time", data_vars="minimal")


def test_each_file_is_decoded_by_its_own_attributes(tmp_path, months):
    paths, expected = months
    ds = bw.open(tmp_path / "*.nc", ["t2m", "time"], dim="time")
    assert ds.files == list(map(str, paths))
    assert (len(ds), ds.schema["t2m"].units) == (90, "K")
    for batch in [ds[:], *bw.Loader(ds, 7, shuffle=True, memory_bytes=1 << 22)]:
        assert_same(batch["t2m"], expected.t2m.values[batch.rows])
        assert_same(batch["time"], expected.time.values[batch.rows])
        assert_same(batch.missing("t2m"), expected.t2m.isnull().values[batch.rows])
    assert_same(ds.constants["lat"], expected.lat.values)
    assert dict(ds.constants)["height"] == 2
    stored = bw.open(paths[1], "t2m", decode=False)[:]["t2m"]
    assert_same(stored, xr.load_dataset(paths[1], decode_cf=False).t2m.values)


def test_windows_cross_the_seams(tmp_path, months):
    t2m, ds = months[1].t2m.values, bw.open(tmp_path, "t2m")
    pairs = ds.windows({"x": ("t2m", [-1, 0]), "y": ("t2m", [4])})
    assert (len(pairs), len(ds.windows(5, within="@file"))) == (85, 78)
    for batch in bw.Loader(pairs, 16, shuffle=True):
        assert_same(batch["x"], t2m[batch.rows[:, None] + [0, 1]])
        assert_same(batch["y"], t2m[batch.rows[:, None] + [5]])
        assert_same(batch.missing("y"), np.isnan(batch["y"]))


def test_a_region_reads_only_its_chunks(months):
    (_, feb, _), expected = months
    ds = bw.open(feb, "t2m", region={"lat": slice(10, 20), "lon": slice(-5, None, 2)})
    loader = bw.Loader(ds, 28)
    assert_same(next(iter(loader))["t2m"], expected.t2m.values[31:59, 10:20, -5::2])
    assert loader.stats()["bytes_decoded"] == 6 * (5 * 10 * 12 * 2)
    assert ds.constants["lat"].tolist() == list(range(10, 20))
    with pytest.raises(KeyError, match=r'"latitude".*"lat"'):
        bw.open(feb, region={"latitude": slice(3)})
    with pytest.raises(TypeError, match="index in region="):
        bw.open(feb, region={"lat": slice(1.5, 7.5)})


def test_files_that_do_not_follow_on(tmp_path, months):
    jan, feb, mar = months[0]
    with pytest.raises(ValueError, match=r"jan\.nc.*2001-01-01.*feb\.nc.*out of order"):
        bw.open([feb, jan])
    assert len(bw.open([feb, jan, jan], check_coordinates=False)) == 90
    with pytest.warns(bw.Warning, match=r"mar\.nc.*uneven, from 1 days to 29 days"):
        bw.open([jan, mar])
    with pytest.raises(ValueError, match=r'apr\.nc: its "lat" differs'):
        bw.open([mar, write_month(tmp_path / "apr.nc", "2001-04-01", 30, lat=1)])
    write_month(tmp_path / "apr.nc", "2001-03-31", 30)
    with pytest.raises(ValueError, match=r"apr\.nc.*overlap"):
        bw.open(tmp_path)


def test_other_calendars_stay_numbers(tmp_path):
    paths = [
        write_month(tmp_path / f"{n}.nc", f"2001-0{n}-01", 30, calendar="360_day") for n in (1, 2)
    ]
    with pytest.warns(bw.Warning, match="360_day"):
        assert bw.open(paths[0], "time")[:]["time"].tolist() == list(range(30))
    with pytest.warns(bw.Warning, match="360_day"):
        ds = bw.open(paths, "time")
    assert ds[:]["time"].tolist() == list(range(60))
    assert ds.schema["time"].units == "days since 2001-01-01"


@pytest.mark.filterwarnings("ignore::xarray.SerializationWarning")
@given(st.sampled_from(FORMATS), st.permutations("tyx"), st.booleans(), st.data())
def test_any_format_row_axis_and_packing(fresh, format, axes, is_unlimited, data):
    path, shape = fresh() / "a.nc", {"t": 7, "y": 3, "x": 5}
    more = ["u1", "u2", "i8"] if format in ("NETCDF4", "NETCDF3_64BIT_DATA") else []
    with netCDF4.Dataset(path, "w", format=format) as file:
        for axis in axes:
            file.createDimension(axis, None if is_unlimited and axis == axes[0] else shape[axis])
        for name in range(data.draw(st.integers(1, 3))):
            dtype = np.dtype(data.draw(st.sampled_from(["i1", "i2", "i4", "f4", "f8", *more])))
            fill = data.draw(st.sampled_from([False, 2]))
            variable = file.createVariable(f"v{name}", dtype, axes, fill_value=fill)
            variable.set_auto_maskandscale(False)
            variable[:] = (np.arange(105) % 9 - 3).astype(dtype).reshape([shape[a] for a in axes])
            real = data.draw(st.sampled_from([np.float32, np.float64]))
            known = {
                "missing_value": dtype.type(1),
                "scale_factor": real(0.1),
                "add_offset": real(7),
            }
            if dtype.kind != "f":
                known["_Unsigned"] = "true" if dtype.kind == "i" else "false"
            if dtype.itemsize == 8:
                known.pop("_Unsigned", None)
            variable.setncatts(
                {key: value for key, value in known.items() if data.draw(st.booleans())}
            )
    ours, theirs = bw.open(path, dim="t")[::-1], xr.load_dataset(path).transpose("t", ...)
    assert list(ours) == list(theirs)
    for name, values in ours.items():
        assert values.dtype.kind == theirs[name].dtype.kind
        np.testing.assert_allclose(values, theirs[name].values[::-1], rtol=1e-6)


@pytest.mark.parametrize(
    ("units", "calendar", "counts"),
    [
        ("hours since 1900-01-01 00:00:00.0", "gregorian", [1_000_000, 1_000_006]),
        ("hours since 1-1-1 00:00:0.0", "standard", [17_067_072.0, 17_067_078.0]),
        ("seconds since 1970-01-01T06:00:00+02:00", "standard", [0.5, 1.25]),
        ("days since 1850-1-1", "proleptic_gregorian", [200_000.5, 200_001.5]),
    ],
)
def test_times(tmp_path, units, calendar, counts):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("time", 2)
        file.createVariable("time", np.array(counts).dtype, ["time"])[:] = counts
        file["time"].setncatts({"units": units, "calendar": calendar})
    expected = [
        np.datetime64(time.isoformat()) for time in netCDF4.num2date(counts, units, calendar)
    ]
    assert list(bw.open(tmp_path / "a.nc")[:]["time"]) == expected


def grid(times, lat=(0, 1), name="v"):
    values = np.arange(4.0 * len(times)).reshape(-1, 2, 2)
    return xr.Dataset({name: (["time", "lat", "lon"], values)}, {"time": times, "lat": list(lat)})


def test_axes_must_agree_end_to_end_and_side_by_side(tmp_path):
    files = {
        "first": grid([0, 1]),
        "turned": grid([2, 3]).transpose("time", "lon", "lat"),
        "later": grid([2, 3], name="u"),
        "flipped": grid([0, 1], (1, 0), "u"),
        "same": grid([0, 1], name="u"),
    }
    for name, dataset in files.items():
        dataset.to_netcdf(tmp_path / name)
    with pytest.raises(ValueError, match=r"turned.*\(time, lon, lat\)"):
        bw.open([tmp_path / "first", tmp_path / "turned"])
    for other, axis in [("later", "time"), ("flipped", "lat")]:
        with pytest.raises(ValueError, match=f'"{axis}" differs between the sources'):
            bw.open({"v": tmp_path / "first", "u": tmp_path / other})
    assert bw.open({"v": tmp_path / "first", "u": tmp_path / "same"}).columns == ["v", "u"]
    with pytest.raises(ValueError, match="counts indices, not coordinates"):
        bw.open(tmp_path / "first", region={"lat": slice(10, 50)})


def test_model_calendars_are_put_in_order(tmp_path):
    for name, start, days in [
        ("jan", "2000-01-01", 31),
        ("feb", "2000-02-01", 28),
        ("mar", "2000-03-01", 2),
    ]:
        grid(xr.date_range(start, periods=days, calendar="noleap")).to_netcdf(
            tmp_path / f"{name}.nc"
        )
    assert [file[-6:-3] for file in bw.open(tmp_path, "v").files] == ["jan", "feb", "mar"]


def test_missing_times_and_values_are_marked(tmp_path):
    times = np.array(["2000-01-01", "NaT"], "M8[ns]")
    xr.Dataset({"t": ("i", times)}).to_netcdf(tmp_path / "t")
    assert_same(bw.open(tmp_path / "t")[:]["t"], times)
    (tmp_path / "t").unlink()
    for nth, steps in enumerate([[0], [1, 2]]):
        (grid(steps) * np.nan).to_netcdf(tmp_path / f"{nth}.nc")
    scenes = bw.open(tmp_path, "v", rows="file")
    assert scenes.patches((1, 1, 1))[:].missing("v").all()
    assert len(scenes.subset([]).patches((1, 1, 1))) == 0


def test_a_crop_beside_its_whole_field_is_served_with_a_warning(tmp_path):
    xr.Dataset({"v": (("t", "y"), np.ones((2, 3)))}, {"y": [0.0, 1, 2]}).to_netcdf(
        tmp_path / "a.nc"
    )
    whole, crop = (
        bw.open(tmp_path / "a.nc", "v", dim="t", region={"y": slice(0, stop)}) for stop in (3, 2)
    )
    with pytest.warns(bw.Warning, match="different grids"):
        assert bw.open({"a": crop, "b": whole})[:]["a"].shape == (2, 2)
