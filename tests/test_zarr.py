"""Zarr stores that zarr-python, TensorStore, xarray and anndata wrote, against their readings."""

import json
import pickle
import shutil
import tarfile
import zipfile

import anndata as ad
import batchwell as bw
import numcodecs
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import tensorstore
import xarray as xr
import zarr
from helpers import as_lists, assert_same, command, every_way, run_python
from test_servers import serving
from zarr import codecs

from bench import s3

pytestmark = [
    pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning"),
    pytest.mark.filterwarnings("ignore::FutureWarning"),
]
TYPES = [
    "?",
    "i1",
    "u1",
    "<i2",
    ">u2",
    ">i4",
    "<u8",
    "<f2",
    "<f4",
    ">f8",
    "<c8",
    "<M8[s]",
    "<m8[D]",
]


def values(rng, shape, dtype):
    return rng.integers(0, 100, shape).astype(dtype)


def same(ours, theirs):
    theirs = np.asarray(theirs)
    if theirs.dtype.kind in "OTUS":
        ours = ours.to_list() if hasattr(ours, "to_list") else np.asarray(ours).tolist()
        assert ours == theirs.tolist()
    else:
        assert_same(ours, theirs)


def layout(rng):
    shape = tuple(map(int, rng.integers(1, 12, rng.integers(1, 5))))
    chunks = tuple(int(rng.integers(1, length + 2)) for length in shape)
    shards = tuple(int(length * rng.integers(1, 4)) for length in chunks)
    return shape, chunks, shards if rng.random() < 0.5 else None


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def fill_some(rng, array, dtype):
    """Leaves some chunks out, so that they are read as the fill value."""
    part = tuple(slice(int(rng.integers(length)), None) for length in array.shape)
    part = ... if rng.random() < 0.5 else part
    array[part] = values(rng, np.empty(array.shape)[part].shape, dtype)


def by_zarr_2(path, rng):
    (shape, chunks, _), dtype = layout(rng), np.dtype(pick(rng, *TYPES))
    blosc = numcodecs.Blosc(pick(rng, "lz4", "zstd", "zlib", "blosclz"), 3, pick(rng, 0, 1, 2))
    names = ["zlib", "gzip", "zstd", "lz4", "bz2", "lzma"]
    others = [numcodecs.get_codec({"id": name}) for name in names]
    filters = [[], [numcodecs.Shuffle(dtype.itemsize)], [numcodecs.CRC32()]]
    if dtype.kind in "iu" and dtype.isnative:
        filters += [[numcodecs.Delta(dtype)], [numcodecs.Delta(dtype), numcodecs.Adler32()]]
    if dtype.kind == "f" and dtype.itemsize > 2 and dtype.isnative:
        filters += [[numcodecs.FixedScaleOffset(-3.3, 7, dtype, "<u2")]] * 3
    array = zarr.create_array(
        path,
        shape=shape,
        chunks=chunks,
        dtype=dtype,
        zarr_format=2,
        order=pick(rng, "C", "F"),
        filters=pick(rng, *filters),
        compressors=pick(rng, None, blosc, blosc, *others),
        fill_value=values(rng, (), dtype)[()],
        chunk_key_encoding={"name": "v2", "separator": pick(rng, ".", "/")},
    )
    fill_some(rng, array, dtype)
    return array[...]


def by_zarr_3(path, rng):
    (shape, chunks, shards), dtype = layout(rng), np.dtype(pick(rng, *TYPES))
    order = codecs.TransposeCodec(order=rng.permutation(len(shape)).tolist())
    packers = [codecs.ZstdCodec(checksum=True), codecs.GzipCodec(), codecs.BloscCodec(cname="lz4")]
    array = zarr.create_array(
        path,
        shape=shape,
        chunks=chunks,
        shards=shards and {"shape": shards, "index_location": pick(rng, "start", "end")},
        dtype=dtype,
        filters=pick(rng, [], [order]),
        serializer=codecs.BytesCodec(endian=pick(rng, "little", "big")),
        compressors=pick(rng, [], *([own] for own in packers), [packers[0], codecs.Crc32cCodec()]),
        fill_value=values(rng, (), dtype)[()],
        chunk_key_encoding={"name": pick(rng, "default", "v2"), "separator": pick(rng, ".", "/")},
    )
    fill_some(rng, array, dtype)
    return array[...]


def by_tensorstore(path, rng):
    (shape, chunks, shards), dtype = layout(rng), np.dtype(pick(rng, "u1", "i2", "f4", "f8", "c16"))
    driver = pick(rng, "zarr", "zarr3", "zarr3")
    order = rng.permutation(len(shape)).tolist() if driver == "zarr3" else None
    array = tensorstore.open(
        {"driver": driver, "kvstore": {"driver": "file", "path": str(path)}},
        create=True,
        dtype=dtype,
        shape=shape,
        chunk_layout=tensorstore.ChunkLayout(
            read_chunk_shape=chunks,
            write_chunk_shape=shards if driver == "zarr3" and shards else chunks,
            inner_order=order,
        ),
    ).result()
    fill_some(rng, array, dtype)
    return array.read().result()


@pytest.mark.parametrize("write", [by_zarr_2, by_zarr_3, by_tensorstore])
def test_random_arrays_equal_their_writers_reading(write, tmp_path):
    for seed in range(70):
        rng = np.random.default_rng(seed)
        expected = write(path := tmp_path / f"{seed}.zarr", rng)
        same(bw.array(path)[...], expected)
        part = tuple(
            slice(int(rng.integers(n)), None, int(rng.integers(1, 4))) for n in expected.shape
        )
        same(bw.array(path)[part], expected[part])
        for batch in bw.Loader(bw.open(path), 5, True, seed=seed):
            same(batch["data"], expected[batch.rows])


def weather(rng, steps=20):
    grid = rng.normal(280, 5, (steps, 3, 4, 5))
    grid[rng.random(grid.shape) < 0.1] = np.nan
    return xr.Dataset(
        {
            "t": (("time", "level", "lat", "lon"), grid.astype("f4"), {"units": "K"}),
            "packed": (("lat", "time"), grid[:, 0, :, 0].T),
            "is_wet": ("time", rng.random(steps) < 0.5),
            "station": ("time", np.array([f"é{n}" * (n % 3) for n in range(steps)], object)),
            "land": (("lat", "lon"), rng.random((4, 5))),
        },
        {
            "time": pd.date_range("2020-02-27", periods=steps, freq="6h"),
            "level": [500, 700, 850],
            "lat": [60.0, 50, 40, 30],
            "lon": np.arange(5.0),
        },
    )


PACKING = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 280.0, "_FillValue": -999}


@pytest.mark.parametrize("seed", range(12))
def test_xarray_stores_equal_xarray_and_the_same_data_as_netcdf(seed, tmp_path):
    rng, version = np.random.default_rng(seed), 2 + seed % 2
    data, chunks = weather(rng), tuple(map(int, rng.integers(1, 5, 4)))
    shards = {"shards": tuple(2 * n for n in chunks)} if seed % 4 == 3 else {}
    encoding = {"t": {"chunks": chunks, **shards}, "packed": PACKING}
    data.to_zarr(tmp_path / "a.zarr", zarr_format=version, encoding=encoding, consolidated=seed < 6)
    data.to_netcdf(tmp_path / "a.nc", encoding={"packed": PACKING})
    ours, theirs = (
        bw.open(tmp_path / "a.zarr"),
        xr.open_zarr(tmp_path / "a.zarr", consolidated=False),
    )
    assert set(ours.columns) == {"t", "packed", "is_wet", "station", "time"}
    assert ours.schema["t"].units == "K"
    for name in ours.columns:
        expected = theirs[name].transpose("time", ...).values
        np.testing.assert_array_equal(np.array(list(ours[:][name]), expected.dtype), expected)
    assert np.array_equal(ours[:].missing("t"), np.isnan(data["t"]))
    same(ours.constants["land"], data["land"])
    netcdf = bw.open(tmp_path / "a.nc", ours.columns, types={"is_wet": bool})
    assert repr(every_way(ours) if seed < 2 else as_lists(ours[:])) == repr(as_lists(netcdf[:]))


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.filterwarnings("ignore:.*transposed copy")
@pytest.mark.parametrize("matrix", [sp.csr_matrix, sp.csc_matrix, np.asarray])
def test_anndata_as_zarr_equals_the_same_data_as_h5ad(version, matrix, tmp_path):
    x = np.random.default_rng(0).poisson(0.4, (50, 9)).astype("f4")
    obs = pd.DataFrame(index=[f"cell{n}" for n in range(50)])
    obs["kind"], obs["age"] = pd.Categorical(["a", None] * 25), pd.array([1, None] * 25, "Int64")
    cells = ad.AnnData(matrix(x), obs, obsm={"pca": x[:, :2]}, layers={"raw": matrix(2 * x)})
    cells.write_h5ad(tmp_path / "a.h5ad")
    with ad.settings.override(zarr_write_format=version):
        cells.write_zarr(tmp_path / "a.zarr")
    columns = ["X", "layers/raw", "obs/kind", "obs/age", "obsm/pca", "obs_names"]
    ours, theirs = (bw.open(tmp_path / name, columns, dense=True) for name in ("a.zarr", "a.h5ad"))
    assert ours.schema == theirs.schema
    assert every_way(ours) == as_lists(theirs[:])
    same(ours[:]["X"], x)


@pytest.mark.parametrize("version", [2, 3])
def test_strings_of_every_kind(version, tmp_path):
    words = ["", "a", "naïve", "日本語", "x" * 9] * 3
    group = zarr.create_group(tmp_path / "a.zarr", zarr_format=version)
    group.create_array("text", shape=15, chunks=4, dtype=str, fill_value="none")[:8] = words[:8]
    group.create_array("fixed", data=np.array(words), chunks=4)
    group.create_array("raw", data=np.array([word.encode() for word in words]), chunks=4)
    assert every_way(bw.open(tmp_path / "a.zarr")) == {
        name: own[:].tolist() for name, own in group.arrays()
    }


REFUSED = {"zfpy": "zfpy", "pcodec": "pcodec", "10ms": "10", "storage_transformer": "transformer"}


def test_the_corpus_equals_zarr_python_or_is_refused_by_name(corpus, tmp_path):
    compared = 0
    for nth, archive in enumerate(sorted(corpus.glob("zarr/**/*.tar.gz"))):
        with tarfile.open(archive) as tar:
            tar.extractall(tmp_path / str(nth), filter="data")
        (store,) = (tmp_path / str(nth)).iterdir()
        for marker in [*store.rglob(".zarray"), *store.rglob("zarr.json")]:
            if json.loads(marker.read_text()).get("node_type") == "group":
                continue
            name = None if marker.parent == store else str(marker.parent.relative_to(store))
            if cause := next(
                (cause for key, cause in REFUSED.items() if key in archive.name), None
            ):
                with pytest.raises(bw.FormatError, match=cause):
                    bw.array(store, name)[...]
            else:
                same(bw.array(store, name)[...], zarr.open_array(marker.parent, mode="r")[...])
                compared += 1
    assert compared >= 50


@pytest.mark.filterwarnings("ignore")
def test_the_corpus_of_zipped_anndata_equals_anndata(corpus):
    archives = sorted(corpus.glob("zarr/anndata/*/*.zip"))
    assert archives
    for archive in archives:
        theirs = ad.read_zarr(zarr.storage.ZipStore(archive, mode="r"))
        names = [f"obs/{name}" for name in theirs.obs]
        names += ["X"] if theirs.X is not None else []
        ours = bw.open(archive, ["obs_names", *names], dense=True)
        found = as_lists(ours[:])
        assert found["obs_names"] == list(theirs.obs_names)
        for name, column in theirs.obs.items():
            labels = ours.schema[f"obs/{name}"].categories
            served = [labels[n] if labels and n is not None else n for n in found[f"obs/{name}"]]
            assert served == [None if pd.isna(value) else value for value in column]
        if theirs.X is not None:
            same(ours[:]["X"], sp.csr_matrix(theirs.X).toarray())


def numbered(path, **options):
    data = np.arange(40 * 6, dtype="i4").reshape(40, 6)
    group = zarr.create_group(path, zarr_format=options.pop("zarr_format", 3))
    group.create_array("x", shape=(48, 6), dtype="i4", chunks=(4, 3), fill_value=-1, **options)[
        :40
    ] = data
    zarr.consolidate_metadata(path)
    return {"x": group["x"][:].tolist()}


def keys(store):
    return {
        str(p.relative_to(store.parent)): p.read_bytes() for p in store.rglob("*") if p.is_file()
    }


LAYOUTS = [{"zarr_format": 2}, {}, {"shards": (8, 6)}]


@pytest.mark.parametrize("options", LAYOUTS)
def test_a_store_in_a_zip_or_a_bucket_equals_the_folder(options, tmp_path, bucket):
    expected = numbered(store := tmp_path / f"{tmp_path.name}.zarr", **options)
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        with zipfile.ZipFile(archive := tmp_path / f"{method}.zarr.zip", "w", method) as file:
            for key, content in keys(store).items():
                file.writestr(key.partition("/")[2], content)
        assert every_way(bw.open(archive)) == expected
    for key, content in keys(store).items():
        bucket.put(key, content)
    with s3.Proxy(bucket.port, failing=0.05) as proxy:
        remote = bucket.open(f"s3://{s3.BUCKET}/{store.name}", through=proxy)
        assert every_way(remote, threads=(3,)) == expected
        assert as_lists(pickle.loads(pickle.dumps(remote))[:]) == expected
        assert remote.schema == bw.open(store).schema


@pytest.mark.parametrize(("status", "has_ranges"), [(403, True), (400, False)])
def test_over_http_only_no_such_key_means_absent(status, has_ranges, tmp_path):
    expected, broken = numbered(tmp_path / "a.zarr"), []
    objects = keys(tmp_path / "a.zarr")

    def answer(request):
        key = request.path.removeprefix("/data/")
        if key in broken:
            return request.answer(status)
        is_whole = "Range" not in request.headers or not has_ranges
        return is_whole and key in objects and request.answer(200, objects[key])

    with serving(answer, objects) as server:
        ds = bw.open(f"{server.url}/data/a.zarr")
        assert as_lists(ds[:]) == expected
        broken.append("a.zarr/x/c/3/1")
        with pytest.raises(bw.Error, match="x/c/3/1"):
            list(bw.Loader(bw.open(f"{server.url}/data/a.zarr"), 8))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("inline", [0, 100])
def test_kerchunk_references_equal_the_file_that_they_point_into(inline, tmp_path):
    from kerchunk.hdf import SingleHdf5ToZarr

    data = weather(np.random.default_rng(0))[["t", "packed"]]
    chunked = {"zlib": True, "shuffle": True, "chunksizes": (3, 1, 4, 5)}
    data.to_netcdf(tmp_path / "a.nc", encoding={"t": chunked, "packed": PACKING})
    references = SingleHdf5ToZarr(str(tmp_path / "a.nc"), inline_threshold=inline).translate()
    (tmp_path / "refs.json").write_text(json.dumps(references))
    columns = ["t", "packed", "time"]
    ours, theirs = (bw.open(tmp_path / name, columns) for name in ("refs.json", "a.nc"))
    assert repr(every_way(ours)) == repr(as_lists(theirs[:]))

    (tmp_path / "elsewhere").mkdir()
    shutil.move(tmp_path / "refs.json", tmp_path / "elsewhere")
    with pytest.raises(bw.Error, match="allow_folders"):
        bw.open(tmp_path / "elsewhere/refs.json", columns)[:]
    assert (
        len(bw.open(tmp_path / "elsewhere/refs.json", columns, allow_folders=tmp_path)[:]["t"])
        == 20
    )


def test_a_store_of_100_million_chunks_opens_without_listing_them(tmp_path):
    array = zarr.create_array(tmp_path / "a.zarr", shape=(10**8, 4), chunks=(1, 4), dtype="u1")
    array[99_999_999] = 7
    code = """
        before = memory()
        ds = bw.open(sys.argv[1])
        print(len(ds), ds[-1]["data"].sum(), next(iter(bw.Loader(ds, 8)))["data"].sum())
        assert peak_memory() - before < 300 << 20
    """
    assert run_python(code, tmp_path / "a.zarr").split() == ["100000000", "28", "0"]


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at:][1:]


@pytest.mark.parametrize(
    ("options", "key", "damage"),
    [
        ({"compressors": None}, "c/2/1", lambda content: content[:-1]),
        ({"compressors": None}, "c/2/1", lambda content: content + b"0"),
        ({}, "c/2/1", lambda content: content[:-3]),
        ({}, "c/2/1", lambda content: b""),
        ({"zarr_format": 2}, "2.1", lambda content: content[:20]),
        ({"compressors": codecs.Crc32cCodec()}, "c/2/1", lambda content: flipped(content, 3)),
        ({"shards": (8, 6)}, "c/1/0", lambda content: flipped(content, -9)),
        ({"shards": (8, 6)}, "c/1/0", lambda content: content[:10]),
        ({"shards": (8, 6)}, "c/1/0", lambda content: content[30:]),
    ],
)
def test_a_damaged_chunk_or_shard_is_named_by_its_key(options, key, damage, tmp_path):
    numbered(tmp_path / "a.zarr", **options)
    chunk = tmp_path / "a.zarr/x" / key
    chunk.write_bytes(damage(chunk.read_bytes()))
    with pytest.raises(bw.FormatError, match=f"x/{key}"):
        bw.open(tmp_path / "a.zarr")[:]
    done = command("verify", tmp_path / "a.zarr")
    assert done.returncode and f"x/{key}" in done.stdout + done.stderr


def test_an_unknown_codec_is_refused_by_name(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=np.ones(3))
    metadata = json.loads((tmp_path / "a.zarr/zarr.json").read_text())
    metadata["codecs"].append({"name": "squeeze9"})
    (tmp_path / "a.zarr/zarr.json").write_text(json.dumps(metadata))
    with pytest.raises(bw.FormatError, match="squeeze9"):
        bw.open(tmp_path / "a.zarr")


def test_a_store_that_changes_under_a_job_is_an_error_and_never_the_fill_value(tmp_path):
    numbered(store := tmp_path / "a.zarr")
    ds = bw.open(store)
    assert ds.stats("x").max == 239
    zarr.open_array(store / "x")[20] = 1000
    with pytest.raises(bw.StaleError, match="x/c/5/"):
        ds[20]
    ds = bw.open(store)
    assert ds.stats("x").max == 1000
    numbered(tmp_path / "new.zarr")
    replaced = bw.open(store)
    shutil.rmtree(store)
    (tmp_path / "new.zarr").rename(store)
    with pytest.raises(bw.StaleError, match="replaced"):
        replaced[0]
    shutil.rmtree(store)
    with pytest.raises(bw.Error, match=r"a\.zarr"):
        ds[30]


def test_several_stores_go_end_to_end_and_the_command_line_reads_them(tmp_path):
    data = weather(np.random.default_rng(0))[["t"]]
    for name, part in {"b": slice(8), "a": slice(8, None)}.items():
        data.isel(time=part).to_zarr(tmp_path / f"{name}.zarr")
    for source in (tmp_path, tmp_path / "*.zarr"):
        ds = pickle.loads(pickle.dumps(bw.open(source)))
        same(ds[:]["t"], data["t"])
    assert "zarr" in command("inspect", tmp_path / "a.zarr").stdout
    done = command(
        "head", tmp_path, "-c", "time,t", "--coords", "time=2020-03,level=500,lat=50..40"
    )
    assert "2020-03-01" in done.stdout and "2020-02" not in done.stdout, done.stderr


def test_metadata_past_the_limit_is_not_read_from_a_zip_file_or_a_server(tmp_path):
    """Both claim more bytes than they have, so reading them would give another error."""
    with zipfile.ZipFile(tmp_path / "a.zarr.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("zarr.json", np.random.default_rng(0).bytes(1 << 20))
        archive.filelist[0].file_size = 300 << 20
    with pytest.raises(bw.FormatError, match="limit of 256 MiB"):
        bw.open(tmp_path / "a.zarr.zip")

    def claim(request):
        if not request.path.endswith("/zarr.json") or "Range" in request.headers:
            return False
        request.send_response(200)
        request.send_header("Content-Length", str(300 << 20))
        request.end_headers()
        request.wfile.write(b"{}")
        request.close_connection = True
        return True

    served = serving(claim, {"a.zarr/zarr.json": b"{}"})
    with served as server, pytest.raises(bw.FormatError, match="limit of 256 MiB"):
        bw.open(f"{server.url}/data/a.zarr")
