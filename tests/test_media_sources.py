"""Pictures and sound in folders, archives, tables and buckets."""

import io
import json
import os
import pickle
import tarfile
import warnings
import zipfile

import batchwell as bw
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import torchvision
import webdataset
from helpers import command, every_way, run_python
from media_helpers import (
    assert_same_rows,
    by_row,
    encoded,
    photo,
    recording,
    write_files,
    write_tar,
    write_zip,
)
from PIL import Image

from bench import s3

ROWS = 24
PICTURES = np.stack([photo(nth, 6, 8) for nth in range(ROWS)])
FILES = [encoded(picture) for picture in PICTURES]
SMALL = bw.Image(size=(6, 8))
CROP = bw.plan(image=lambda x: bw.ops.random_resized_crop(x, 5))


def classes(folder, files=FILES):
    named = {f"{'abc'[nth // 8]}/{nth:02}.png": file for nth, file in enumerate(files)}
    return write_files(folder, named)


def members(first=0, last=ROWS):
    pairs = [{f"{n:02}.png": FILES[n], f"{n:02}.cls": b"%d" % n} for n in range(first, last)]
    return {name: content for pair in pairs for name, content in pair.items()}


def test_a_folder_has_the_rows_and_labels_of_image_folder(tmp_path):
    names = ["b/10.png", "b/9.png", "b/deep/1.png", "b/z.PNG", "B/é.png", "b-2/x.png", "10/a.png"]
    write_files(tmp_path, dict(zip([*names, "9/a.png", "b/deep-2/1.png"], FILES, strict=False)))
    expected = torchvision.datasets.ImageFolder(tmp_path)
    write_files(tmp_path, {"b/._9.png": b"x", "__MACOSX/b/9.png": b"x", "b/.DS_Store": b"x"})
    ds = bw.open(tmp_path)
    assert ds.columns == ["image", "label", "path"]
    assert list(ds.schema["label"].categories) == expected.classes
    batch = ds[:]
    ours = list(zip(batch["path"], batch["label"].tolist(), strict=True))
    assert ours == expected.samples
    for picture, (theirs, _) in zip(batch["image"], expected, strict=True):
        assert np.array_equal(picture, theirs)


def test_a_folder_in_every_way(tmp_path):
    ds = bw.open(classes(tmp_path), types={"image": SMALL})
    assert every_way(ds)["image"] == PICTURES.tolist()
    assert np.array_equal(pickle.loads(pickle.dumps(ds))[:]["image"], PICTURES)
    assert np.array_equal(ds.filter(bw.col("label") == "b")[:]["image"], PICTURES[8:16])
    assert np.array_equal(bw.concat([ds, ds]).take([1, ROWS + 2])["image"], PICTURES[1:3])
    assert list(bw.open(tmp_path, types={"image": "bytes"})[:]["image"]) == FILES
    assert len(bw.open(tmp_path / "[ab]/*.png")) == 16


def test_a_state_moves_with_its_folder_and_notices_a_change(tmp_path):
    loader = bw.Loader(bw.open(classes(tmp_path / "here")), 4, shuffle=True)
    next(iter(loader))
    state, rest = loader.state_dict(), by_row(loader)
    moved = bw.Loader(bw.open(classes(tmp_path / "there")), 4, shuffle=True)
    moved.load_state_dict(state)
    assert len(resumed := by_row(moved)) == ROWS - 4
    assert all(np.array_equal(resumed[row], PICTURES[row]) for row in resumed.keys() & rest.keys())

    (tmp_path / "there/a/00.png").rename(tmp_path / "there/b/00.png")
    with pytest.raises(bw.StaleError):
        bw.Loader(bw.open(tmp_path / "there"), 4, shuffle=True).load_state_dict(state)
    ds = bw.open(tmp_path / "here")
    (tmp_path / "here/a/01.png").write_bytes(encoded(photo(0)))
    with pytest.raises(bw.StaleError, match=r"01\.png"):
        ds[:]


def test_a_folder_with_other_files(tmp_path):
    write_files(classes(tmp_path / "train"), {"labels.csv": b"a\n1\n"})
    assert len(bw.open(tmp_path / "train", format="images")) == ROWS
    classes(tmp_path / "all/train"), classes(tmp_path / "all/val", FILES[:9])
    assert len(bw.open(tmp_path / "all", split="val")) == 9
    with pytest.warns(bw.Warning, match="look like splits"):
        bw.open(tmp_path / "all")
    write_files(tmp_path / "all/val", {"a/x.wav": recording(np.zeros(9), 8000)})
    with pytest.raises(bw.Error, match="both pictures and sound"):
        bw.open(tmp_path / "all/val")


@pytest.mark.filterwarnings("ignore:.*samples have no member")
def test_shards_from_webdataset_have_its_samples(tmp_path):
    with webdataset.ShardWriter(f"{tmp_path}/%d.tar", maxcount=10, verbose=0) as writer:
        for nth, picture in enumerate(PICTURES):
            sample = {"__key__": f"{'deep.er/' * 20}{nth}", "png": picture, "cls": nth}
            sample |= {"json": {"n": [nth]}, "npy": np.arange(3) + nth}
            writer.write(sample | ({"caption.txt": f"é {nth}"} if nth % 10 != 3 else {}))
    shards = sorted(map(str, tmp_path.glob("*.tar")))
    expected = list(webdataset.WebDataset(shards, shardshuffle=False).decode("rgb8"))
    ours = every_way(bw.open(tmp_path / "*.tar", types={"png": SMALL}))
    assert ours.keys() == {"__key__", "png", "cls", "json", "npy", "caption.txt"}
    for name, values in ours.items():
        assert values == [np.asarray(sample.get(name)).tolist() for sample in expected]


@pytest.mark.filterwarnings("ignore:.*unpacked copy")
@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.tar", lambda *given: write_tar(*given, format=tarfile.GNU_FORMAT)),
        ("a.tar", lambda *given: write_tar(*given, format=tarfile.USTAR_FORMAT)),
        ("a.tar.gz", lambda *given: write_tar(*given, "w:gz")),
        ("a.zip", write_zip),
        ("a.zip", lambda *given: write_zip(*given, zipfile.ZIP_DEFLATED)),
    ],
)
def test_each_kind_of_archive(tmp_path, name, write):
    files = members() | {"._00.png": b"x", "__MACOSX/00.png": b"x"}
    ours = every_way(bw.open(write(tmp_path / name, files), types={"png": SMALL}))
    assert (ours["png"], ours["cls"]) == (PICTURES.tolist(), list(range(ROWS)))


def test_an_archive_that_is_cut_or_damaged(tmp_path):
    whole = write_tar(tmp_path / "whole.tar", members()).read_bytes()
    for length in (100, 700, 1024, 2048, len(whole) // 2):
        (path := tmp_path / f"{length}.tar").write_bytes(whole[:length])
        with pytest.raises(bw.FormatError, match=rf"{length}\.tar"):
            bw.open(path)
    zipped = bytearray(write_zip(tmp_path / "a.zip", members()).read_bytes())
    zipped[zipped.index(b"07.cls") + 6] = ord("8")
    (tmp_path / "a.zip").write_bytes(zipped)
    with pytest.raises(bw.FormatError, match=r"07\.cls"):
        bw.open(tmp_path / "a.zip")[:]


def test_a_link_in_an_archive_is_never_followed(tmp_path):
    (tmp_path / "other.png").write_bytes(FILES[5])
    with tarfile.open(write_tar(tmp_path / "a.tar", members(0, 2)), "a") as archive:
        link = tarfile.TarInfo("02.png")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "other.png")
        archive.addfile(link)
    with pytest.warns(bw.Warning, match=r"02\.png"):
        assert len(bw.open(tmp_path / "a.tar")) == 2


def as_hdf5(path):
    with h5py.File(path, "w") as file:
        cells = file.create_dataset("image", ROWS, h5py.vlen_dtype("u1"))
        for nth, content in enumerate(FILES):
            cells[nth] = np.frombuffer(content, "u1")


def as_padded_hdf5(path):
    with h5py.File(path, "w") as file:
        file["image"] = np.array(FILES, f"S{max(map(len, FILES)) + 9}")


def as_hub_dataset(path):
    import datasets

    rows = {"image": [Image.fromarray(picture) for picture in PICTURES]}
    datasets.Dataset.from_dict(rows).to_parquet(path)


def as_paths(path):
    found = sorted(classes(path.parent / "files").glob("*/*"))
    path.write_text("image\n" + "".join(f"{own.relative_to(path.parent)}\n" for own in found))


TABLES = {
    "bytes.parquet": lambda path: pq.write_table(pa.table({"image": FILES}), path, 5),
    "bytes.arrow": lambda path: pyarrow.feather.write_feather(pa.table({"image": FILES}), path),
    "hub.parquet": as_hub_dataset,
    "ragged.h5": as_hdf5,
    "padded.h5": as_padded_hdf5,
    "paths.csv": as_paths,
}


@pytest.mark.parametrize("name", TABLES)
def test_pictures_in_a_table(tmp_path, name):
    TABLES[name](tmp_path / name)
    ds = bw.open(tmp_path / name, types={"image": SMALL})
    assert every_way(ds)["image"] == PICTURES.tolist()


def test_lists_of_pictures_and_missing_ones(tmp_path):
    table = {"many": [FILES[:2], [], FILES[2:5]], "one": [FILES[0], None, FILES[1]]}
    pq.write_table(pa.table(table), path := tmp_path / "a.parquet")
    batch = bw.open(path, types={"many": SMALL, "one": SMALL})[:]
    assert batch["many"].to_list() == [PICTURES[:2].tolist(), [], PICTURES[2:5].tolist()]
    assert batch.missing("one").reshape(3, -1).all(1).tolist() == [False, True, False]
    assert np.array_equal(batch["one"], [PICTURES[0], 0 * PICTURES[0], PICTURES[1]])


def test_paths_stay_inside_the_allowed_folders(tmp_path):
    write_files(tmp_path, {"outside/a.png": FILES[0], "table/inside.png": FILES[1]})
    (tmp_path / "table/link.png").symlink_to(tmp_path / "outside/a.png")
    table = tmp_path / "table/a.csv"
    for path in ("../outside/a.png", tmp_path / "outside/a.png", "link.png"):
        table.write_text(f"file\ninside.png\n{path}\n")
        with pytest.raises(bw.Error, match="allow_folders"):
            bw.open(table, types={"file": "image"})[:]
        allowed = bw.open(table, types={"file": SMALL}, allow_folders=[tmp_path / "outside"])
        assert np.array_equal(allowed[:]["file"], PICTURES[[1, 0]])
    table.write_text("file\ninside.png\nabsent.png\n")
    with pytest.raises((bw.Error, FileNotFoundError), match=r"absent\.png"):
        bw.open(table, types={"file": "image"})[:]


def test_each_source_in_a_bucket(bucket, tmp_path):
    as_paths(tmp_path / "paths.csv"), as_hub_dataset(tmp_path / "hub.parquet")
    write_tar(tmp_path / "a.tar", members()), write_zip(tmp_path / "a.zip", members())
    for path in tmp_path.rglob("*.*"):
        bucket.put(f"media/{path.relative_to(tmp_path)}", path)
    for name in ("files", "paths.csv", "hub.parquet", "a.tar", "a.zip"):
        columns = {"image": "png" if name.startswith("a.") else "image"}
        options = {"columns": columns, "types": {"image": "image"}}
        remote = bucket.open(f"s3://{s3.BUCKET}/media/{name}", **options)
        local = bw.open(tmp_path / name, **options)
        served = [by_row(bw.Loader(ds, 5, shuffle=True, transform=CROP)) for ds in (remote, local)]
        assert_same_rows(*served)


def test_members_in_a_bucket_are_read_in_runs(bucket, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (1500, 48, 48, 3), np.uint8)
    files = {f"{nth}.bmp": encoded(picture, "BMP") for nth, picture in enumerate(noise)}
    url = bucket.put("runs.tar", write_tar(tmp_path / "a.tar", files))
    with s3.Proxy(bucket.port, 0) as proxy:
        ds = bucket.open(url, proxy)
        proxy.requests = proxy.bytes = 0
        served = by_row(bw.Loader(ds, 32, shuffle=True), "bmp")
        assert_same_rows(served, dict(enumerate(noise)))
        assert proxy.requests < 50
        assert proxy.bytes < 1.3 * (tmp_path / "a.tar").stat().st_size


@pytest.fixture
def broken(tmp_path):
    files = [file[:60] if nth in (0, 1, 2, 3, 13) else file for nth, file in enumerate(FILES)]
    return classes(tmp_path / "broken", files)


def test_a_broken_picture_stops_a_loader_at_its_batch(broken):
    loader = bw.Loader(bw.open(broken).subset(range(4, ROWS)), 4, transform=CROP)
    with pytest.raises(bw.FormatError, match=r"13\.png"):
        list(loader)
    assert loader.state_dict()["served"][0][2] == 2


@pytest.mark.parametrize("world_size", [1, 2])
def test_a_skipped_picture_becomes_a_filler(broken, world_size):
    ds, real = bw.open(broken, types={"image": SMALL}, on_error="skip"), []
    with warnings.catch_warnings(record=True, action="always") as caught:
        for rank in range(world_size):
            batches = list(bw.Loader(ds, 4, rank=rank, world_size=world_size))
            assert [len(batch["image"]) for batch in batches] == [4] * (6 // world_size)
            for batch in batches:
                rows = [int(os.path.basename(path)[:2]) for path in batch["path"]]
                assert np.array_equal(batch["image"], PICTURES[rows])
                assert batch["label"].tolist() == [row // 8 for row in rows]
                real += batch.rows[batch.valid].tolist()
    assert sorted(real) == [row for row in range(4, ROWS) if row != 13]
    assert sum(int(str(warning.message).split()[0]) for warning in caught) == 5


def test_verify_lists_every_broken_picture(broken, tmp_path):
    done = command("verify", broken)
    assert done.returncode == 1
    named = [nth for nth in range(ROWS) if f"{nth:02}.png" in done.stdout]
    assert named == [0, 1, 2, 3, 13]
    assert command("verify", classes(tmp_path / "whole")).returncode == 0


def test_inspect_shows_classes_counts_and_sizes(tmp_path):
    shown = command("inspect", classes(tmp_path, FILES[:20])).stdout
    assert '20 rows in 3 classes, of 4 to 8 rows each: "a" 8, "b" 8, "c" 4' in shown
    assert "width: 8 to 8" in shown
    report = json.loads(command("inspect", tmp_path, "--json").stdout)["media"]
    assert report["classes"][2] == {"name": "c", "rows": 4}


def test_a_contact_sheet_shows_each_picture(tmp_path):
    colours = [(200, 10, 10), (10, 200, 10), (10, 10, 200)]
    files = {
        f"{n}/a.png": encoded(np.full((50, 70, 3), own, "u1")) for n, own in enumerate(colours)
    }
    folder = write_files(tmp_path / "photos", files)
    assert command("preview", folder, "--out", tmp_path / "sheet.png").returncode == 0
    plan = bw.plan(image=lambda x: bw.ops.channels_first(bw.ops.center_crop(x, 40)))
    batch = next(iter(bw.Loader(bw.open(folder), 3, transform=plan, to="torch")))
    for sheet in (tmp_path / "sheet.png", io.BytesIO(batch.preview()._repr_png_())):
        shown = {colour for _, colour in Image.open(sheet).convert("RGB").getcolors(1 << 20)}
        assert shown > set(colours)


def test_later_epochs_read_decoded_pixels(tmp_path):
    files = [encoded(photo(nth, 200, 300), "JPEG") for nth in range(8)]

    def cached_bytes(name, image):
        options = {"types": {"image": image}, "cache_dir": tmp_path / name}
        plain = bw.open(classes(tmp_path / "photos", files), **options)
        cached = bw.open(tmp_path / "photos", disk_cache_bytes=1 << 26, **options)
        loaders = [bw.Loader(ds, 4, shuffle=True, transform=CROP) for ds in (plain, cached)]
        for _ in range(3):
            assert_same_rows(*map(by_row, loaders))
        return sum(path.stat().st_blocks * 512 for path in (tmp_path / name).rglob("*"))

    assert cached_bytes("exact", bw.Image()) > 8 * 200 * 300 * 3
    assert cached_bytes("draft", bw.Image(draft=True)) < 200 * 300 * 3


@pytest.mark.parametrize("has_plan", [True, False])
def test_memory_stays_within_the_budget_with_very_mixed_sizes(tmp_path, has_plan):
    large = encoded(np.zeros((1500, 1500, 3), np.uint8))
    files = [large if nth >= 1940 else FILES[0] for nth in range(2000)]
    write_files(tmp_path, {f"a/{nth:04}.png": file for nth, file in enumerate(files)})
    code = """
        import warnings; warnings.simplefilter("ignore")
        plan = bw.plan(image=lambda x: bw.ops.resize(x, (32, 32)))
        plan = plan if sys.argv[2] == "True" else None
        ds, before = bw.open(sys.argv[1]), memory()
        loader = bw.Loader(ds, 64 if plan else 1, transform=plan, memory_bytes=32 << 20, threads=16)
        assert sum(len(batch["image"]) for batch in loader) == 2000
        print(peak_memory() - before)
    """
    # The large pictures are 400 MB together. The rest is what the caller and the code hold.
    assert int(run_python(code, tmp_path, has_plan)) < (32 + 32) << 20


def test_archives_that_seem_incomplete_give_a_warning(tmp_path):
    picture, label = encoded(photo(0)), b"7"
    write_tar(tmp_path / "apart.tar", {"0.png": picture, "1.png": picture, "0.cls": label})
    with pytest.warns(bw.Warning, match='1 of its 3 samples have no member that ends in "png"'):
        bw.open(tmp_path / "apart.tar")
    write_tar(path := tmp_path / "a.tar", {"README.md": b"notes", "0.png": picture})
    assert bw.open(path).columns == ["__key__", "png"]
    path.write_bytes(path.read_bytes() + bytes(51_200))
    with pytest.warns(bw.Warning, match="members may be lost"):
        bw.open(path)


def test_a_zip_of_pictures_may_have_arrays_too(tmp_path):
    np.save(tmp_path / "0.npy", np.arange(3))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as file:
        file.write(tmp_path / "0.npy", "0.npy")
        file.writestr("0.png", encoded(photo(0)))
    assert bw.open(tmp_path / "a.zip").columns == ["__key__", "npy", "png"]


def test_one_crop_for_pictures_of_two_sizes_is_refused(tmp_path):
    write_tar(tmp_path / "a.tar", {"0.png": encoded(photo(0)), "0.seg.png": encoded(photo(0)[::2])})

    def crop(columns):
        both = bw.ops.random_resized_crop([columns["png"], columns["seg.png"]], 8)
        return dict(zip(["png", "seg.png"], both, strict=True))

    with pytest.raises(bw.Error, match=r"0\.seg\.png.*resize them to one size"):
        list(bw.Loader(bw.open(tmp_path / "a.tar"), 1, transform=bw.plan(crop)))
