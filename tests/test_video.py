"""Videos that FFmpeg wrote, against PyAV's reading of them."""

import contextlib
import pickle
import struct

import av
import batchwell as bw
import h5py
import numpy as np
import pytest
from batchwell import ops
from helpers import command, every_way, run_python
from media_helpers import encoded
from video_helpers import numbered_frame, numbers_of, read_video, write_video

from bench import s3

pytestmark = pytest.mark.filterwarnings("ignore:.*(times an epoch|mixes only)")

ROWS = 70
B_FRAMES = "keyint=12:min-keyint=12:scenecut=0:bframes=3:b-adapt=0"
X264, OPEN_X264 = ({"x264-params": B_FRAMES + more} for more in ("", ":open-gop=1"))
OPEN_X265 = {"x265-params": f"{B_FRAMES}:open-gop=1:log-level=none:pools=none:frame-threads=1"}
FRAGMENTS = {"movflags": "frag_keyframe+empty_moov"}
UNEVEN = np.cumsum(np.random.default_rng(0).integers(1, 40, ROWS))
KINDS = {
    "b_frames": {"options": X264, "has_sound": True},
    "open_h264": {"options": OPEN_X264},
    "gradual_refresh": {"options": {"x264-params": "keyint=12:intra-refresh=1:scenecut=0"}},
    "open_hevc": {"codec": "libx265", "options": OPEN_X265},
    "vp9": {"codec": "libvpx-vp9", "options": {"g": "20", "auto-alt-ref": "1", "cpu-used": "5"}},
    "av1": {"codec": "libsvtav1", "options": {"g": "16", "preset": "12"}},
    "variable_rate": {"options": X264, "ticks": UNEVEN},
    "hidden_start": {"options": OPEN_X264, "ticks": 10 * np.arange(ROWS) - 50},
    "late_start": {"options": X264, "ticks": 10 * np.arange(ROWS) + 600},
    "negative_offsets": {"options": X264, "muxer": {"movflags": "negative_cts_offsets+faststart"}},
    "fragments": {"options": X264, "muxer": FRAGMENTS, "has_sound": True},
    "bare_fragments": {
        "options": OPEN_X264,
        "muxer": {"movflags": "frag_keyframe+omit_tfhd_offset"},
        "has_sound": True,
    },
    "quicktime": {"options": X264},
    "444": {"options": X264, "pix_fmt": "yuv444p10le"},
    "422": {"options": X264, "pix_fmt": "yuv422p", "colorspace": 1, "color_range": 2},
    "grey": {"options": X264, "pix_fmt": "gray"},
    "rgb": {"codec": "libx264rgb", "options": X264, "pix_fmt": "rgb24"},
}


def error_of(ours, theirs):
    assert ours.shape == theirs.shape
    return np.abs(ours.astype(int) - theirs).mean((1, 2, 3)).max()


@pytest.mark.parametrize("kind", KINDS)
def test_every_row_is_the_right_frame_under_every_shuffle_and_after_a_resume(kind, tmp_path):
    path = write_video(
        tmp_path / ("a.mov" if kind == "quicktime" else "a.mp4"), range(ROWS), **KINDS[kind]
    )
    (theirs, times), ds = read_video(path), pickle.loads(pickle.dumps(bw.open(path)))
    whole, first = ds[:], 5 if kind == "hidden_start" else 0
    assert numbers_of(whole["frame"]).tolist() == list(range(first, ROWS))
    assert error_of(whole["frame"], theirs) < 2
    np.testing.assert_allclose(whole["time"], times, atol=1e-9)
    for row in range(0, len(ds), 1 if "open" in kind or "refresh" in kind else 9):
        assert np.array_equal(ds[row]["frame"], whole["frame"][row])
    for shuffle in (False, True, "exact", bw.Blocks(5, 15)):
        for memory in (400_000, 1 << 30):
            loader = bw.Loader(ds, 8, shuffle, memory_bytes=memory)
            batches = [next(iter(loader))]
            (resumed := bw.Loader(ds, 8, shuffle, memory_bytes=memory)).load_state_dict(
                loader.state_dict()
            )
            batches += resumed
            assert sorted(np.concatenate([batch.rows for batch in batches])) == list(range(len(ds)))
            for batch in batches:
                assert np.array_equal(batch["frame"], whole["frame"][batch.rows])


def test_an_edit_list_cuts_and_repeats_frames(tmp_path):
    content = write_video(tmp_path / "a.mp4", range(ROWS), options=OPEN_X264).read_bytes()
    ticks, rate = (
        struct.unpack_from(">I", content, content.rindex(name) + 16)[0]
        for name in (b"mdhd", b"mvhd")
    )
    at = content.rindex(b"elst") + 8
    delay = struct.unpack_from(">i", content, at + 8)[0]
    parts = [(33, 6), (3, 9), (9, 6)]
    edits = [
        struct.pack(">IiI", count * rate // 30, delay + first * ticks // 30, 1 << 16)
        for first, count in parts
    ]
    edited = bytearray(content[:at] + struct.pack(">I", 3) + b"".join(edits) + content[at + 16 :])
    for name in (b"moov", b"trak", b"edts", b"elst"):
        place = edited.rindex(name) - 4
        struct.pack_into(">I", edited, place, struct.unpack_from(">I", edited, place)[0] + 24)
    (tmp_path / "b.mp4").write_bytes(edited)
    expected = [first + nth for first, count in parts for nth in range(count)]
    assert numbers_of(read_video(tmp_path / "b.mp4")[0]).tolist() == expected
    found = every_way(bw.open(tmp_path / "b.mp4"))
    assert numbers_of(found["frame"]).tolist() == expected
    np.testing.assert_allclose(found["time"], np.arange(21) / 30)


def test_the_corpus_equals_pyav_or_is_refused_by_name(corpus):
    paths = sorted(corpus.glob("video/*/*.mp4"))
    assert len(paths) >= 15
    for path in paths:
        if "mpeg" in path.name:
            with pytest.raises(bw.FormatError, match=rf"{path.name}.*mp4v"):
                bw.open(path)
            continue
        (theirs, times), ours = read_video(path), bw.open(path)[:]
        assert error_of(ours["frame"], theirs) < 2, path.name
        np.testing.assert_allclose(ours["time"], times, atol=1e-9)


@pytest.fixture
def classes(tmp_path):
    for nth, name in enumerate(["run/a", "run/deeper/b", "walk/c"]):
        write_video(tmp_path / f"{name}.mp4", range(100 * nth, 100 * nth + 25), options=X264)
    return tmp_path


def test_files_are_episodes_and_folders_are_classes(classes):
    ds = pickle.loads(pickle.dumps(bw.open(classes)))
    assert ds.columns == ["frame", "time", "label"]
    assert ds.schema["label"].categories == ["run", "walk"]
    found = bw.open(classes, {"y": "label", "step": "@step"})[:]
    assert (found["y"].tolist(), found["step"].tolist()) == ([0] * 50 + [1] * 25, [*range(25)] * 3)
    clips = ds.windows({"clip": ("frame", range(0, 8, 2)), "label": ("label", [0])}, stride=6)
    starts = np.array([100 * nth + start for nth in range(3) for start in (0, 6, 12, 18)])
    found = every_way(clips, threads=(2,))
    assert np.array_equal(numbers_of(found["clip"]), starts[:, None] + [0, 2, 4, 6])
    assert "H.264" in command("inspect", classes).stdout
    assert command("verify", classes).returncode == 0


def test_a_clip_gets_one_crop_and_held_sizes_change_no_pixel(classes, tmp_path):
    ds = bw.open(classes, ["frame"])
    crop = bw.plan(clip=lambda x: ops.random_resized_crop(x, 17))
    clips = next(iter(bw.Loader(ds.windows({"clip": ("frame", [0, 0])}), 20, transform=crop)))[
        "clip"
    ]
    assert np.array_equal(clips[:, 0], clips[:, 1])
    pictures = bw.from_arrays({"clip": [encoded(frame) for frame in ds[:20]["frame"]]})
    pictures = bw.open({"clip": pictures}, types={"clip": "image"})
    assert np.array_equal(next(iter(bw.Loader(pictures, 20, transform=crop)))["clip"], clips[:, 0])

    resized = next(
        iter(bw.Loader(ds, 75, transform=bw.plan(frame=lambda x: ops.resize(x, (20, 30)))))
    )
    options = {"types": {"frame": bw.Image(size=(20, 30))}, "cache_dir": tmp_path / ".cache"}
    small = bw.open(classes, ["frame"], disk_cache_bytes=1 << 26, **options)
    decoded = []
    for _ in range(2):
        loader = bw.Loader(small, 8, True, memory_bytes=100_000)
        assert all(np.array_equal(batch["frame"], resized["frame"][batch.rows]) for batch in loader)
        decoded.append(loader.stats()["bytes_decoded"])
    assert decoded[0] > 0 == decoded[1]


def test_the_disk_cache_holds_each_frame_once_in_its_small_form(tmp_path):
    path = write_video(tmp_path / "a.mp4", range(200))
    # That is room for the planes of the frames, and not for their RGB too.
    ds = bw.open(path, ["frame"], cache_dir=tmp_path / "cache", disk_cache_bytes=200 * 15_000)
    for _ in range(2):
        loader = bw.Loader(ds, 8, memory_bytes=400_000, threads=1)
        assert numbers_of(np.concatenate([own["frame"] for own in loader])).tolist() == [
            *range(200)
        ]
    assert loader.stats()["bytes_decoded"] == 0


def test_videos_of_different_sizes_come_as_lists(tmp_path):
    write_video(tmp_path / "a.mp4", [1, 2])
    write_video(tmp_path / "b.mp4", [3], size=(32, 48))
    assert [frame.shape for frame in bw.open(tmp_path)[:]["frame"]] == [(64, 96, 3)] * 2 + [
        (32, 48, 3)
    ]
    sized = bw.open(tmp_path, types={"frame": bw.Image("L", size=(48, 48))})[:]["frame"]
    assert sized.shape == (3, 48, 48, 1) and numbers_of(sized).tolist() == [1, 2, 3]


def test_a_random_read_stops_at_its_frame(tmp_path):
    ds = bw.open(write_video(tmp_path / "a.mp4", range(60), options={"g": "60", "bf": "0"}))
    costs = []
    for row in (2, 59):
        list(loader := bw.Loader(ds.subset([row]), 1, memory_bytes=100_000))
        costs.append(loader.stats()["bytes_decoded"])
    assert costs[1] == 20 * costs[0]


def test_videos_in_a_bucket_equal_local_ones(tmp_path, bucket):
    for name, muxer in {"a": None, "b": FRAGMENTS}.items():
        bucket.put(
            f"videos/{name}.mp4", write_video(tmp_path / f"{name}.mp4", range(30), muxer=muxer)
        )
    remote, local = bucket.open(f"s3://{s3.BUCKET}/videos/"), bw.open(tmp_path)[:]["frame"]
    for batch in bw.Loader(remote, 8, True, memory_bytes=400_000):
        assert np.array_equal(batch["frame"], local[batch.rows])


def test_without_ffmpeg_indexing_works_and_decoding_says_what_to_install(tmp_path):
    code = """
        os.environ["BATCHWELL_FFMPEG"] = os.path.dirname(sys.argv[1])
        ds = bw.open(sys.argv[1])
        print(len(ds.select(["time"])[:]["time"]))
        try:
            ds[0]
        except bw.Error as error:
            print(error)
    """
    count, message = run_python(code, write_video(tmp_path / "a.mp4", range(9))).splitlines()
    assert count == "9" and "a.mp4" in message and "pip install 'batchwell[video]'" in message


def test_a_cut_file_names_its_first_lost_frame(tmp_path):
    for muxer, message in [
        ({"movflags": "faststart"}, r"frame \d+ of 40"),
        (FRAGMENTS, "cut short"),
        (None, "no index"),
    ]:
        content = write_video(path := tmp_path / "a.mp4", range(40), muxer=muxer).read_bytes()
        path.write_bytes(content[: len(content) * 2 // 3])
        with pytest.raises(bw.FormatError, match=rf"a\.mp4.*{message}"):
            bw.open(path)


@pytest.mark.filterwarnings("ignore:.*could not be decoded")
@pytest.mark.parametrize("kind", ["b_frames", "open_h264", "open_hevc", "vp9", "av1"])
def test_a_damaged_frame_is_an_error_and_never_its_neighbour(kind, tmp_path):
    path = write_video(tmp_path / "a.mp4", range(ROWS), **KINDS[kind])
    sound, content = bw.open(path)[:]["frame"], bytearray(path.read_bytes())
    with av.open(str(path)) as file:
        packet = list(file.demux(video=0))[25]
        content[packet.pos : packet.pos + packet.size] = b"\xff" * packet.size
        lost = round(packet.pts * packet.time_base * 30)
    path.write_bytes(content)
    with pytest.raises(bw.FormatError, match=rf"a\.mp4.*frame {lost} does not decode"):
        bw.open(path)[lost]
    for memory in (400_000, 1 << 30):
        served = []
        for batch in bw.Loader(bw.open(path, on_error="skip"), 8, True, memory_bytes=memory):
            served += batch.rows[batch.valid].tolist()
            assert np.array_equal(batch["frame"][batch.valid], sound[batch.rows[batch.valid]])
        assert lost not in served and len(served) >= ROWS - 24
    assert f"frame {lost}" in command("verify", path).stdout


@pytest.mark.filterwarnings("ignore:.*could not be decoded")
@pytest.mark.parametrize("kind", ["vp9", "av1"])
def test_no_frame_that_follows_a_blank_packet_is_an_older_one(kind, tmp_path):
    path = write_video(tmp_path / "a.mp4", range(24), **KINDS[kind])
    sound = bw.open(path)[:]["frame"]
    with av.open(str(path)) as file:
        places = [(packet.pos, packet.size) for packet in file.demux(video=0) if packet.size]
    for start, size in places:
        content = bytearray(path.read_bytes())
        content[start : start + size] = bytes(size)
        (damaged := tmp_path / f"{start}.mp4").write_bytes(content)
        ds = bw.open(damaged)
        for row in range(24):
            with contextlib.suppress(bw.FormatError):
                assert np.array_equal(ds[row]["frame"], sound[row]), (start, row)


def test_split_folders_are_no_classes_and_a_stray_video_is_named(tmp_path):
    for folder in ("train/cat", "train/dog", "val/dog"):
        write_video(tmp_path / folder / "a.mp4", range(2))
    ds = bw.open([tmp_path / "train", tmp_path / "val"])
    assert ds.schema["label"].categories == ["cat", "dog"]
    assert ds[:]["label"].tolist() == [0, 0, 1, 1, 1, 1]
    write_video(tmp_path / "train/demo.mp4", range(2))
    with pytest.warns(bw.Warning, match=r"demo\.mp4.*no label"):
        assert "label" not in bw.open(tmp_path / "train").columns


def test_damaged_indexes_never_crash(tmp_path):
    rng, refused = np.random.default_rng(0), 0
    for muxer in (None, FRAGMENTS):
        content = write_video(tmp_path / "a.mp4", range(24), options=X264, muxer=muxer).read_bytes()
        for nth in range(150):
            damaged = bytearray(content)
            for at in rng.integers(0, 1000, 3) + content.index(b"moov"):
                damaged[at % len(damaged)] = rng.choice([0, 255, rng.integers(256)])
            (path := tmp_path / f"{nth}.mp4").write_bytes(damaged)
            try:
                bw.open(path)[:3]
            except bw.Error as error:
                assert "internal" not in str(error).lower() and path.name in str(error)
                refused += 1
    assert 0 < refused < 300


def test_episodes_are_marked_by_their_ends_or_by_a_column():
    ends, late = np.isin(np.arange(10), [2, 9]), np.arange(10) == 5
    ds = bw.from_arrays({"n": np.arange(10), "end": ends, "late": late, "name": list("aaabbbaaaa")})
    for how in ({"ends": ["end", "late"]}, {"by": "name"}):
        marked = pickle.loads(pickle.dumps(ds.episodes(**how)))
        found = every_way(marked.select(["@episode", "@step"]))
        assert found == {
            "@episode": [0, 0, 0, 1, 1, 1, 2, 2, 2, 2],
            "@step": [0, 1, 2, 0, 1, 2, 0, 1, 2, 3],
        }
        assert marked.windows({"x": ("n", [0, 2])})[:]["x"][:, 0].tolist() == [0, 3, 6, 7]
        assert sorted(map(len, marked.split([0.6, 0.4], by="@episode"))) == [4, 6]
    with pytest.raises(bw.errors.ArgumentError, match="either"):
        ds.episodes()


@pytest.mark.parametrize("is_padded", [False, True])
def test_hdf5_episodes_with_a_jpeg_for_each_step(is_padded, tmp_path):
    with h5py.File(tmp_path / "demos.h5", "w") as file:
        for episode in range(2):
            steps = [
                np.frombuffer(encoded(numbered_frame(10 * episode + n), "JPEG"), "u1")
                for n in range(4)
            ]
            if is_padded:
                longest = max(map(len, steps))
                file[f"data/{episode}/top"] = [
                    np.pad(own, (0, longest - len(own))) for own in steps
                ]
            else:
                file.create_dataset(f"data/{episode}/top", (4,), h5py.vlen_dtype("u1"))[:] = steps
    ds = bw.open(
        tmp_path / "demos.h5", {"top": "data/*/top"}, types={"top": bw.Image(size=(64, 96))}
    )
    assert numbers_of(ds.windows(3)[:]["top"])[:, 0].tolist() == [0, 1, 10, 11]
