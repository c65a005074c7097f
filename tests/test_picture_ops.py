"""The operations on pictures, against torchvision's."""

import pickle
from itertools import islice

import batchwell as bw
import numpy as np
import pytest
import torch
from batchwell import ops
from hypothesis import given, settings
from hypothesis import strategies as st
from media_helpers import assert_same_rows, by_row, encoded, errors, photo, pictures_in, write_tar
from PIL import Image
from scipy.stats import ks_2samp
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms.v2 import functional as tv

from bench import media_files

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
DRAWS = 3000


def run(function, pictures, seed=0):
    return bw.plan(x=function).run({"x": pictures}, seed=seed, training=True)["x"]


def theirs(function, picture):
    return function(torch.from_numpy(picture).permute(2, 0, 1)).permute(1, 2, 0).numpy()


def alike(ours, expected):
    assert ks_2samp(ours, expected).pvalue > 1e-3


sides = st.integers(1, 70)


@given(sides, sides, sides, sides, st.sampled_from(["bilinear", "bicubic"]), st.booleans())
def test_resize(height, width, to_height, to_width, how, is_float):
    picture, size = photo(0, height, width), (to_height, to_width)
    if is_float:
        picture = picture / np.float32(255)
        expected = theirs(lambda x: tv.resize(x, size, InterpolationMode(how)), picture)
    else:
        # Each pass rounds, and from version 13 on Pillow takes the height first for some sizes.
        narrow = tv.resize(Image.fromarray(picture), (height, to_width), InterpolationMode(how))
        expected = tv.resize(narrow, size, InterpolationMode(how))
    ours = run(lambda x: ops.resize(x, size, how), picture[None])[0]
    assert errors(ours, expected)[1] <= (1e-4 if is_float else 1 + (how == "bicubic"))


@given(sides, sides, sides, st.none() | st.integers(71, 90))
def test_resizing_the_shorter_side(height, width, size, most):
    ours = run(lambda x: ops.resize(x, size, max_size=most), photo(0, height, width)[None])[0]
    lengths = v2.functional._geometry._compute_resized_output_size((height, width), [size], most)
    assert list(ours.shape[:2]) == [max(length, 1) for length in lengths]


@given(sides, sides, sides, sides)
def test_center_crop(height, width, to_height, to_width):
    picture, size = photo(0, height, width), (to_height, to_width)
    ours = run(lambda x: ops.center_crop(x, size), picture[None])[0]
    assert np.array_equal(ours, theirs(lambda x: tv.center_crop(x, size), picture))


def jitter(name, amount):
    return lambda x: ops.color_jitter(x, **{name: (amount, amount)})


@pytest.mark.parametrize("is_float", [False, True])
@pytest.mark.parametrize(
    ("ours", "expected"),
    [
        (lambda x: ops.random_horizontal_flip(x, 1), tv.horizontal_flip),
        (lambda x: ops.random_vertical_flip(x, 1), tv.vertical_flip),
        (lambda x: ops.random_horizontal_flip(x, 0), lambda x: x),
        (jitter("brightness", 1.4), lambda x: tv.adjust_brightness(x, 1.4)),
        (jitter("contrast", 0.6), lambda x: tv.adjust_contrast(x, 0.6)),
        (jitter("saturation", 1.7), lambda x: tv.adjust_saturation(x, 1.7)),
        (jitter("hue", -0.2), lambda x: tv.adjust_hue(x, -0.2)),
        (jitter("hue", 0.45), lambda x: tv.adjust_hue(x, 0.45)),
        (ops.grayscale, tv.rgb_to_grayscale),
        (lambda x: ops.grayscale(x, 3), lambda x: tv.rgb_to_grayscale(x, 3)),
        (lambda x: ops.gaussian_blur(x, (5, 9), 1.3), v2.GaussianBlur((5, 9), 1.3)),
    ],
)
def test_an_operation_with_fixed_parameters(ours, expected, is_float):
    picture = photo(3) / np.float32(255) if is_float else photo(3)
    result = run(ours, picture[None])[0]
    assert result.dtype == picture.dtype
    mean, most = errors(result, theirs(expected, picture))
    assert most <= (1e-5 if is_float else 1)
    assert mean < 0.05


def test_normalize_and_channels_first():
    ours = run(lambda x: ops.channels_first(ops.normalize(x, MEAN, STD)), photo(0)[None])[0]
    expected = tv.normalize(torch.from_numpy(photo(0)).permute(2, 0, 1) / 255, MEAN, STD)
    assert ours.dtype == np.float32
    assert errors(ours, expected)[1] < 1e-5


@pytest.mark.parametrize(("height", "width"), [(40, 60), (60, 9)])
def test_random_resized_crop_draws_as_torchvision_does(height, width):
    places = np.stack(np.indices((height, width), np.uint8), -1)
    # Enlarged by nearest, a crop's corners tell where it lay.
    crops = run(lambda x: ops.random_resized_crop(x, 64, interpolation="nearest"), [places] * DRAWS)
    ours = np.hstack([crops[:, 0, 0], crops[:, -1, -1] - crops[:, 0, 0] + 1])
    torch.manual_seed(0)
    blank, crop = [torch.zeros(3, height, width)], v2.RandomResizedCrop(64)
    expected = np.array([list(crop.make_params(blank).values()) for _ in range(DRAWS)])
    for nth in range(4):
        alike(ours[:, nth], expected[:, nth])


def test_random_erase_draws_as_torchvision_does():
    def measures(pictures):
        erased = np.asarray(pictures) == 0
        lines, columns = erased.any(2), erased.any(1)
        return lines.sum(1), columns.sum(1), lines.argmax(1), columns.argmax(1)

    torch.manual_seed(0)
    ours = run(ops.random_erase, np.ones((DRAWS, 30, 40, 1), np.uint8))[..., 0]
    expected = [v2.RandomErasing()(torch.ones(1, 30, 40))[0].numpy() for _ in range(DRAWS)]
    for own, other in zip(measures(ours), measures(expected), strict=True):
        alike(own, other)


@pytest.mark.parametrize(
    ("ours", "expected"),
    [
        (lambda x: ops.color_jitter(x, 0.4, 0.4, 0.4, 0.1), v2.ColorJitter(0.4, 0.4, 0.4, 0.1)),
        (lambda x: ops.gaussian_blur(x, 3), v2.GaussianBlur(3)),
        (lambda x: ops.grayscale(x, p=0.2), v2.RandomGrayscale(0.2)),
        (lambda x: ops.random_horizontal_flip(x, 0.3), v2.RandomHorizontalFlip(0.3)),
        (ops.random_vertical_flip, v2.RandomVerticalFlip()),
    ],
)
def test_a_random_operation_gives_the_same_distribution(ours, expected):
    torch.manual_seed(0)
    picture = photo(1, 4, 4) / np.float32(255)
    drawn = run(ours, np.stack([picture] * DRAWS))[:, 0, 0].round(4)
    others = np.array([theirs(expected, picture)[0, 0] for _ in range(DRAWS)]).round(4)
    for channel in range(3):
        alike(drawn[:, channel], others[:, channel])


@pytest.mark.parametrize(("ours", "expected"), [(ops.mixup, v2.MixUp), (ops.cutmix, v2.CutMix)])
def test_mixing_pictures_and_labels(ours, expected):
    labels = np.arange(3)
    pictures = np.zeros((3, 12, 16, 1), np.float32) + labels[:, None, None, None].astype("f4")
    plan = bw.plan(lambda b: dict(zip("xy", ours(b["x"], b["y"], 3, alpha=0.7), strict=True)))
    shares, others = [], []
    torch.manual_seed(0)
    for seed in range(800):
        mixed = plan.run({"x": pictures, "y": labels}, seed=seed, training=True)
        assert np.allclose(mixed["x"].mean((1, 2, 3)), mixed["y"] @ labels, atol=1e-5)
        assert mixed["y"][1, 2] == 0
        shares.append(mixed["y"][0, 0])
        given = torch.from_numpy(pictures).permute(0, 3, 1, 2), torch.from_numpy(labels)
        others.append(expected(alpha=0.7, num_classes=3)(*given)[1][0, 0].item())
    alike(np.round(shares, 5), np.round(others, 5))


STEPS = [
    lambda x: ops.resize(x, 37),
    lambda x: ops.resize(x, (30, 21), "bicubic"),
    lambda x: ops.center_crop(x, (40, 33)),
    lambda x: ops.random_resized_crop(x, (24, 31)),
    lambda x: ops.random_resized_crop(x, 19, interpolation="nearest"),
    ops.random_horizontal_flip,
    ops.random_vertical_flip,
    ops.random_flip,
    lambda x: ops.color_jitter(x, 0.3, 0.3, 0.3, 0.1),
    lambda x: ops.grayscale(x, p=0.5),
    lambda x: ops.gaussian_blur(x, 3, p=0.5),
    ops.random_erase,
]
ENDINGS = [
    lambda x: x,
    ops.channels_first,
    lambda x: ops.normalize(x, MEAN, STD),
    lambda x: ops.channels_first(ops.normalize(x, MEAN, STD)),
    lambda x: ops.random_horizontal_flip(ops.normalize(ops.channels_first(x), MEAN, STD)),
]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("photos")
    files = [
        encoded(photo(nth, *rng.integers(30, 130, 2)), kind, quality=95, subsampling=nth % 3)
        for nth, kind in enumerate(["JPEG"] * 10 + ["PNG"] * 2)
    ]
    return pictures_in(folder, files), pictures_in(folder, [], disk_cache_bytes=1 << 26)


@settings(max_examples=60)
@given(st.lists(st.sampled_from(STEPS), min_size=1, max_size=4), st.sampled_from(ENDINGS))
def test_the_decoder_and_the_disk_cache_change_no_value(photos, steps, ending):
    def augment(x):
        for step in steps:
            x = step(x)
        return ending(x)

    plan, (ds, cached) = bw.plan(image=augment), photos
    expected = by_row(bw.Loader(ds, 5, transform=plan.interpreted()))
    assert_same_rows(by_row(bw.Loader(ds, 5, transform=plan)), expected)
    assert_same_rows(by_row(bw.Loader(cached, 5, transform=plan)), expected)


def test_draws_depend_on_the_seed_the_epoch_and_the_row_alone(photos):
    ds = photos[0]
    plan = bw.plan(image=lambda x: ops.random_erase(ops.random_resized_crop(x, 16)))

    def loader(size, **options):
        return bw.Loader(ds, size, shuffle=True, transform=plan, **options)

    first, second = by_row(whole := loader(4)), by_row(whole)
    assert not any(np.array_equal(first[row], second[row]) for row in first)
    assert not np.array_equal(by_row(loader(4, seed=1))[0], first[0])

    served = {}
    for rank in range(2):
        served |= by_row(islice(part := loader(2, rank=rank, world_size=2, threads=1), 1))
    (rest := loader(4)).load_state_dict(part.state_dict())
    assert_same_rows(served | by_row(rest), first)
    copies = pickle.loads(pickle.dumps((ds, plan)))
    assert_same_rows(by_row(bw.Loader(copies[0], 3, transform=copies[1])), first)


def test_a_picture_and_its_mask_are_cropped_and_flipped_alike(tmp_path):
    files = {}
    for nth in range(8):
        labels = np.kron(np.random.default_rng(nth).integers(0, 4, (4, 5)), np.ones((30, 30)))
        files[f"{nth}.png"] = encoded((labels * 60).astype(np.uint8))
        files[f"{nth}.mask.png"] = encoded(labels.astype(np.uint8))
    ds = bw.open(write_tar(tmp_path / "a.tar", files), types={"mask.png": bw.Image(mask=True)})

    def augment(batch):
        both = ops.random_resized_crop([batch["png"], batch["mask.png"]], 48)
        return dict(zip(["png", "mask.png"], ops.random_horizontal_flip(both), strict=True))

    batch = next(iter(bw.Loader(ds, 8, transform=bw.plan(augment))))
    assert set(np.unique(batch["mask.png"])) == {0, 1, 2, 3}
    assert np.mean(batch["png"] == batch["mask.png"] * 60) > 0.85


def test_the_older_operations_act_on_width_and_height(tmp_path):
    ds = pictures_in(tmp_path, [encoded(photo(0, 8, 10))] * 40, bw.Image(size=(8, 10)))
    flipped = by_row(bw.Loader(ds, 40, transform=bw.plan(image=ops.random_flip))).values()
    expected = {photo(0, 8, 10).tobytes(), photo(0, 8, 10)[:, ::-1].tobytes()}
    assert {one.tobytes() for one in flipped} == expected
    crop = bw.plan(image=lambda x: ops.random_crop(x, (4, 6)))
    assert next(iter(bw.Loader(ds, 2, transform=crop)))["image"].shape == (2, 4, 6, 3)
    parts = np.lib.stride_tricks.sliding_window_view(photo(0, 8, 10), (4, 5, 3))
    for pictures in (ds, pictures_in(tmp_path, [])):
        for patch in pictures.patches((4, 5))[:9]["image"]:
            assert (parts == patch).all((3, 4, 5)).any()


def test_a_python_transform_takes_the_decoded_arrays(photos):
    def transform(batch):
        resized = [theirs(lambda x: tv.resize(x, (9, 9)), one) for one in batch["image"]]
        return {"image": np.stack(resized)}

    ours = bw.plan(image=lambda x: ops.resize(x, (9, 9)))
    batches = [next(iter(bw.Loader(photos[0], 12, transform=own))) for own in (transform, ours)]
    assert errors(*(batch["image"] for batch in batches))[1] <= 1


def test_a_pretrained_model_sees_the_same_classes(tmp_path):
    import timm
    from torchvision.datasets import ImageFolder

    try:
        model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    except OSError as failure:
        pytest.skip(f"the model cannot be downloaded: {failure}")
    media_files.photos(tmp_path, np.random.default_rng(0), 500)
    steps = [v2.Resize(256), v2.CenterCrop(224), v2.ToImage(), v2.ToDtype(torch.float32, True)]
    folder = ImageFolder(tmp_path, v2.Compose([*steps, v2.Normalize(MEAN, STD)]))

    def evaluate(x):
        middle = ops.center_crop(ops.resize(x, 256), 224)
        return ops.channels_first(ops.normalize(middle, MEAN, STD))

    ours = bw.Loader(bw.open(tmp_path), 20, transform=bw.plan(image=evaluate), to="torch")
    with torch.inference_mode():
        found = torch.cat([model(batch["image"]).argmax(1) for batch in ours])
        expected = torch.cat(
            [model(x).argmax(1) for x, _ in torch.utils.data.DataLoader(folder, 20)]
        )
    print(f"{(found == expected).sum()} of 500 agree, in {len(expected.unique())} classes")
    assert len(expected.unique()) >= 8
    assert (found == expected).sum() >= 495
