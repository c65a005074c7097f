"""Object storage, against MinIO on loopback."""

import json
import os
import pickle
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import anndata as ad
import batchwell as bw
import h5py
import netCDF4
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
from helpers import command, features, numbered, run_python, stream, write_h5

from bench import s3

pytestmark = pytest.mark.filterwarnings("ignore:.*unpacked copy")


@pytest.fixture(scope="module")
def table(bucket, tmp_path_factory):
    """2,000 chunks of 16 KiB that do not compress."""
    x = np.random.default_rng(0).random((128_000, 64), "f4")
    options = {"chunks": (64, 64), "compression": "lzf"}
    path = write_h5(tmp_path_factory.mktemp("table") / "t.h5", x=(x, options), y=np.arange(len(x)))
    return path, bucket.put("table.h5", path)


def contents(ds, **options):
    def plain(value):
        value = value.to_dense() if isinstance(value, bw.Sparse) else value
        return value.tobytes() if isinstance(value, np.ndarray) else value.to_list()

    return [[b.rows.tolist(), *map(plain, b.values())] for b in bw.Loader(ds, 500, True, **options)]


def write_formats(folder):
    rows, names = np.arange(3000), [f"row {n} " * (n % 9) for n in range(3000)]
    numbered(folder / "a.h5", 3000)
    ad.AnnData(sp.random(3000, 90, 0.2, "csr", "f4", rng=0)).write_h5ad(
        folder / "a.h5ad", compression="gzip"
    )
    arrow = pa.table({"n": rows, "text": names})
    pq.write_table(arrow, folder / "a.parquet", row_group_size=700, data_page_size=2000)
    with pa.ipc.new_file(folder / "a.arrow", arrow.schema) as file:
        file.write_table(arrow, 500)
    (folder / "a.jsonl").write_text("\n".join(map(json.dumps, arrow.to_pylist())))
    arrow.to_pandas().to_csv(folder / "a.csv.gz", index=False)
    np.savez_compressed(folder / "a.npz", x=features(rows))
    with netCDF4.Dataset(folder / "a.nc", "w", format="NETCDF3_CLASSIC") as file:
        file.createDimension("time", None)
        file.createVariable("t", "f4", "time")[:] = rows
    return sorted(folder.iterdir())


@pytest.mark.filterwarnings("ignore:.*memory_bytes")
def test_batches_equal_local_ones_through_delays_and_failures(bucket, tmp_path):
    with s3.Proxy(bucket.port, 0.03, 0.05) as proxy:
        for path in write_formats(tmp_path):
            local, far = bw.open(path), bucket.open(bucket.put(f"formats/{path.name}", path), proxy)
            for options in ({}, {"memory_bytes": 1 << 20, "rank": 1, "world_size": 2}):
                assert contents(far, **options) == contents(local, **options), path.name
            bw.Loader(far).load_state_dict(bw.Loader(local).state_dict())
    assert proxy.failed >= 5


def test_a_long_stream_is_identical_through_every_kind_of_failure(bucket, table):
    with s3.Proxy(bucket.port, 0.03, 0.05) as proxy:
        found = contents(bucket.open(table[1], proxy), memory_bytes=24 << 20)
    assert found == contents(bw.open(table[0]), memory_bytes=24 << 20)
    assert (proxy.failed > 10, proxy.most_at_once > 16) == (True, True)


def test_listings_are_complete_and_in_natural_order(bucket):
    with ThreadPoolExecutor(8) as pool:
        urls = list(
            pool.map(lambda n: bucket.put(f"many/a b/{n}.jsonl", b'{"n": %d}' % n), range(1100))
        )
    for key in ("many/.hidden.jsonl", "many/a b/deeper/1.md", "many-more/0.jsonl", "many/_SUCCESS"):
        bucket.put(key, b"")
    with s3.Proxy(bucket.port, failing=0.05) as proxy:
        ds = bucket.open("s3://data/many", proxy)
        assert (ds.files, ds[:]["n"].tolist()) == (urls, list(range(1100)))
    assert bucket.open("s3://data/many/*/10[12].jsonl").files == urls[101:103]
    for missing in ("s3://data/many/*.jsonl", "s3://data/man", "s3://no-bucket/a.h5"):
        with pytest.raises(FileNotFoundError, match=missing.replace("*", r"\*")):
            bucket.open(missing)


def test_indexing_opening_and_ranks_make_few_requests(bucket, table, tmp_path):
    (path, url), index = table, "s3://data/table.index"
    flags = [f"--storage-option={name}={value}" for name, value in s3.options(bucket.port).items()]
    assert command("index", url, "--out", index, *flags).returncode == 0
    with s3.Proxy(bucket.port, 0.03) as proxy:
        bucket.open(url, proxy, cache_dir=tmp_path / "built")
        assert (proxy.requests <= 2000 / 40, proxy.most_at_once >= 16) == (True, True)
        proxy.requests = 0
        bucket.open(url, proxy, cache_dir=tmp_path / "built")
        assert proxy.requests <= 5
        proxy.requests = 0
        ds = bucket.open(url, proxy, cache_dir=tmp_path / "shipped", index=index)
        bw.Loader(ds)
        assert proxy.requests <= 5
        for rank in range(4):
            proxy.bytes, options = 0, {"memory_bytes": 16 << 20, "rank": rank, "world_size": 4}
            assert contents(ds, **options) == contents(bw.open(path), **options)
            assert proxy.bytes <= 1.3 * path.stat().st_size / 4
    saved = bucket.client.get_object(Bucket=s3.BUCKET, Key="table.index")["Body"].read()
    saved += b"".join(file.read_bytes() for file in tmp_path.glob("*/*"))
    assert b"loopback" not in saved + repr([ds, bw.Loader(ds), bw.Loader(ds).state_dict()]).encode()


def test_a_replaced_or_deleted_object_is_an_error_with_its_name(bucket, tmp_path):
    url = bucket.put("changing.h5", write_h5(tmp_path / "a.h5", x=np.zeros(99_999)))
    ds = bucket.open(url)
    bucket.put("changing.h5", write_h5(tmp_path / "a.h5", x=np.ones(99_999)))
    with pytest.raises(bw.StaleError, match=url):
        ds[:]
    ds = bucket.open(url)
    assert ds[5]["x"] == 1
    bucket.client.delete_object(Bucket=s3.BUCKET, Key="changing.h5")
    with pytest.raises(FileNotFoundError, match=url):
        ds[:]


def test_lasting_failures_name_the_object_and_no_secret_and_reach_no_index(bucket, table, tmp_path):
    with s3.Proxy(bucket.port, failing=1) as proxy:
        for port, more, kind, message in [
            (proxy.port, {"retries": 4}, OSError, "after 5 tries"),
            (bucket.port, {"secret_access_key": "loopback-wrong"}, PermissionError, "denied"),
            (bucket.port, {"secret_acess_key": "loopback-typo"}, ValueError, "secret_acess_key"),
        ]:
            with pytest.raises(kind, match=f"{table[1]}.*{message}") as caught:
                bw.open(table[1], storage_options=s3.options(port, **more))
            assert "loopback" not in str(caught.value)
        proxy.failing, outcomes = 0.1, []
        for _ in range(6):
            try:
                bw.open(
                    table[1], storage_options=s3.options(proxy.port, retries=0), cache_dir=tmp_path
                )
            except OSError as failure:
                outcomes.append(failure)
    assert outcomes
    assert bucket.open(table[1], cache_dir=tmp_path)[127_999]["y"] == 127_999


def test_credentials_come_from_variables_profiles_or_not_at_all(bucket, tmp_path, monkeypatch):
    url, endpoint = bucket.put("public/a.csv", b"n\n1\n2\n"), f"http://127.0.0.1:{bucket.port}"
    keys = "".join(f"aws_{name} = {value}\n" for name, value in s3.KEYS.items())
    (tmp_path / "credentials").write_text(f"[lab]\n{keys}")
    (tmp_path / "config").write_text(
        f"[profile lab]\nregion = us-east-1\nendpoint_url = {endpoint}\n"
    )
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    # Should a profile fail, the search for other credentials must stay on this machine too.
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", endpoint)
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    assert len(bw.open(url, storage_options={"profile": "lab"})) == 2
    with pytest.raises(PermissionError, match="nobody"):
        bw.open(url, storage_options={"profile": "nobody"})
    with pytest.raises(PermissionError):
        bw.open(url, storage_options={"anon": True})
    rule = {
        "Effect": "Allow",
        "Principal": "*",
        "Action": "s3:GetObject",
        "Resource": "arn:aws:s3:::data/public/*",
    }
    bucket.client.put_bucket_policy(
        Bucket=s3.BUCKET, Policy=json.dumps({"Version": "2012-10-17", "Statement": [rule]})
    )
    assert len(bw.open(url, storage_options={"anonymous": True})) == 2
    assert len(bw.open([f"{endpoint}/data/public/a.csv"] * 2)) == 4
    for name, value in s3.KEYS.items():
        monkeypatch.setenv(f"AWS_{name.upper()}", value)
    assert command("head", bucket.put("private.csv", b"n\n7\n")).stdout == '{"n":7}\n'


def test_a_signed_url_works_and_its_signature_is_never_shown(bucket, table):
    url = bucket.client.generate_presigned_url(
        "get_object", {"Bucket": s3.BUCKET, "Key": "table.h5"}
    )
    ds = pickle.loads(pickle.dumps(bw.open(url)))
    assert (ds.files, ds[77]["y"]) == ([url.partition("?")[0]], 77)
    with s3.Proxy(bucket.port, failing=1) as proxy:
        for wrong in (url[:-4] + "0000", url.replace(str(bucket.port), str(proxy.port))):
            with pytest.raises(OSError, match=r"table\.h5") as caught:
                bw.open(wrong, storage_options={"retries": 3})
            assert "X-Amz" not in str(caught.value)


def test_a_server_without_ranges_is_named_as_that(tmp_path):
    numbered(tmp_path / "a.h5", 10)
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for name, message in [("a.h5", "does not serve ranges"), ("*.h5", "no patterns")]:
            with pytest.raises(bw.Error, match=message):
                bw.open(f"http://127.0.0.1:{server.server_port}/{name}")
        server.shutdown()


def test_links_stay_in_the_bucket_and_a_fork_makes_its_own_connections(bucket, tmp_path):
    inner = write_h5(tmp_path / "inner.h5", y=np.arange(9))
    with h5py.File(tmp_path / "outer.h5", "w") as file:
        file["y"], file["local"] = (
            h5py.ExternalLink("inner.h5", "y"),
            h5py.ExternalLink(write_h5(tmp_path / "own.h5", y=[1]), "y"),
        )
    bucket.put("linked/inner.h5", inner)
    ds = bucket.open(url := bucket.put("linked/outer.h5", tmp_path / "outer.h5"), columns=["y"])
    with pytest.raises(bw.FormatError, match="not there"):
        bucket.open(url, columns=["local"])
    (tmp_path / "ds").write_bytes(pickle.dumps(ds))
    code = """
        import pickle
        ds = pickle.load(open(sys.argv[1], "rb"))
        child = os.fork()
        print(ds[:]["y"].sum(), flush=True)
        child and os.waitpid(child, 0)
    """
    assert run_python(code, tmp_path / "ds").split() == ["36", "36"]


def test_the_disk_cache_is_shared_bounded_and_safe_against_damage(bucket, table, tmp_path):
    expected = contents(bw.open(table[0]), memory_bytes=24 << 20)
    with s3.Proxy(bucket.port) as proxy:

        def epoch(size):
            ds = bucket.open(table[1], proxy, cache_dir=tmp_path, disk_cache_bytes=size)
            assert contents(ds, memory_bytes=24 << 20) == expected
            (blocks,) = tmp_path.glob("*.bwblocks")
            assert blocks.stat().st_size <= size
            return blocks

        with ThreadPoolExecutor(2) as pool:
            list(pool.map(epoch, [8 << 20] * 2))
        blocks, proxy.bytes = epoch(40 << 20), 0
        epoch(40 << 20)
        assert proxy.bytes < 500_000
        # What a kill or a full disk can leave: torn pages, and entries with no page.
        with open(blocks, "r+b") as file:
            for place in range(20_000, 20 << 20, 300_007):
                file.seek(place)
                file.write(b"torn")
            file.truncate(20 << 20)
        epoch(40 << 20)
    assert command("cache", "--clear", "--cache-dir", tmp_path).returncode == 0
    assert not list(tmp_path.iterdir())


def test_a_portable_index_moves_with_its_files_and_never_outlives_a_change(tmp_path):
    (here := tmp_path / "here").mkdir()
    paths = write_formats(here)
    assert command("index", *paths, "--out", tmp_path / "index").returncode == 0
    moved, options = (
        shutil.copytree(here, tmp_path / "there"),
        {"index": tmp_path / "index", "cache_dir": tmp_path / "cache"},
    )
    for path in paths:
        assert contents(bw.open(moved / path.name, **options)) == contents(bw.open(path))
    assert len(list((tmp_path / "cache").iterdir())) == 1
    numbered(moved / "a.h5", 500, chunk=7)
    with pytest.warns(bw.Warning, match=r"lacks an index of .*a\.h5"):
        assert len(stream(bw.Loader(bw.open(moved / "a.h5", **options), 100))) == 5
    (tmp_path / "index").write_bytes((tmp_path / "index").read_bytes()[:-9])
    with pytest.raises(bw.FormatError, match="damaged or cut short"):
        bw.open(paths[0], **options)


@pytest.mark.parametrize("name", ["stored.h5", "stored.csv", "stored.parquet"])
def test_a_stored_portable_index_still_opens(tmp_path, name):
    stored = Path(__file__).with_name("stored_portable")
    os.utime(path := shutil.copy(stored / name, tmp_path), (1e9, 1e9))
    ds = bw.open(path, index=stored / "index", cache_dir=tmp_path / "cache")
    assert (ds[:]["n"].tolist(), len(list((tmp_path / "cache").iterdir()))) == ([3, 1, 4, 1, 5], 1)


class Tagged(SimpleHTTPRequestHandler):
    """Serves the digit that ends the URL. One tag fits all, as a size and a time would."""

    def do_GET(self):
        body = f"n\n{self.path[-1]}\n".encode()
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {first}-{last}/{len(body)}")
        self.send_header("Content-Length", last + 1 - first)
        if "untagged" not in self.path:
            self.send_header("ETag", '"same"')
        self.end_headers()
        self.wfile.write(body[first : last + 1])


def test_objects_are_told_apart_by_more_than_their_tags(tmp_path):
    options = {"cache_dir": tmp_path, "disk_cache_bytes": 1 << 20, "storage_options": s3.options(1)}
    with ThreadingHTTPServer(("127.0.0.1", 0), Tagged) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        assert [bw.open(f"{url}/a.csv?id={n}", **options)[0]["n"] for n in (1, 2)] == [1, 2]
        with pytest.raises(OSError, match="no ETag and no Last-Modified"):
            bw.open(f"{url}/untagged.csv?id=1")
        server.shutdown()


def test_a_pickle_is_held_to_the_version_that_was_opened(bucket, tmp_path):
    np.save(path := tmp_path / "a.npy", values := np.arange(500_000))
    saved = pickle.dumps(bucket.open(bucket.put("pickled.npy", path)))
    values[123_456] = -1
    np.save(path, values)
    bucket.put("pickled.npy", path)
    with pytest.raises(bw.StaleError, match="pickled"):
        pickle.loads(saved)


def test_an_index_replaces_nothing_but_an_index(tmp_path):
    for name in "ab":
        numbered(tmp_path / f"{name}.h5", 5)
    places = ["index", "index", "a.h5", "b.h5"]
    done = [command("index", tmp_path / "a.h5", "--out", tmp_path / place) for place in places]
    assert ["not a portable index" in own.stderr for own in done] == [False, False, True, True]
    assert len(bw.open(tmp_path / "b.h5")) == 5


def test_mistyped_settings_are_named_and_not_shown(bucket, table):
    host = f"127.0.0.1:{bucket.port}"
    wrong = [("endpoint", url) for url in (host, f"http://{host} ", f"http://me:hidden@{host}")]
    for name, value in [*wrong, ("access_key_id", "hidden\n")]:
        with pytest.raises(ValueError, match=f"{table[1]}.*{name}") as caught:
            bw.open(table[1], storage_options=s3.options(bucket.port, **{name: value}))
        assert "hidden" not in str(caught.value)
    with pytest.raises(ValueError, match=r"^a URL must not hold a user"):
        bucket.open("s3://me:hidden/part@data/a.h5")
    junk = bucket.put("public/junk.h5", b"no HDF5 here").removeprefix("s3://data/")
    signed = bucket.client.generate_presigned_url("get_object", {"Bucket": s3.BUCKET, "Key": junk})
    told = command("verify", signed).stdout
    assert ("DAMAGED" in told, "X-Amz" in told) == (True, False)
