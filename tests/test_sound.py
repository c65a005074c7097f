"""Decoding sound, against soundfile, soxr and Whisper's feature extractor."""

import io

import batchwell as bw
import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st
from media_helpers import by_row, errors, recording, sounds_in, write_files


def tones(frames, rate, channels=1, seed=0):
    """A chord below 3 kHz, which every rate here can hold. It fades in and out."""
    pitches = np.random.default_rng(seed).uniform(100, 3000, (5, 1, channels))
    chord = np.sin(2 * np.pi * pitches * np.arange(frames)[:, None] / rate).mean(0)
    return (0.8 * chord * np.hanning(frames)[:, None]).astype(np.float32)


def theirs(file):
    return soundfile.read(io.BytesIO(file), dtype="float32", always_2d=True)[0]


WAV = ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW"]
LOSSLESS = [(kind, own) for kind in ("WAV", "WAVEX", "RF64") for own in WAV] + [
    ("FLAC", own) for own in ("PCM_S8", "PCM_16", "PCM_24")
]


@given(st.sampled_from(LOSSLESS), st.integers(1, 9000), st.integers(1, 4))
def test_a_lossless_file_equals_soundfiles(fresh, how, frames, channels):
    file = recording(tones(frames, 22050, channels), 22050, *how)
    ds = sounds_in(fresh(), [file], bw.Audio(mono=False))
    assert np.array_equal(ds[:]["audio"][0], theirs(file))
    assert errors(sounds_in(fresh(), [file])[:]["audio"][0], theirs(file).mean(1))[1] < 1e-6


@pytest.mark.parametrize("kind", ["MP3", "OGG"])
@pytest.mark.parametrize(("rate", "channels"), [(16000, 1), (44100, 2)])
@pytest.mark.parametrize("frames", [700, 30011])
def test_a_lossy_file_has_soundfiles_length_and_values(tmp_path, kind, rate, channels, frames):
    file = recording(tones(frames, rate, channels), rate, kind)
    ours = sounds_in(tmp_path, [file], bw.Audio(mono=False))[:]["audio"][0]
    assert errors(ours, theirs(file))[1] < 1e-4


@pytest.mark.parametrize("rate", [8000, 11025, 16000, 22050, 44100, 48000, 47999])
def test_resampling_agrees_with_soxr(tmp_path, rate):
    samples = tones(rate // 2 + 13, rate)[:, 0]
    ds = sounds_in(tmp_path, [recording(samples, rate, subtype="FLOAT")], bw.Audio(rate=16000))
    ours, expected = ds[:]["audio"][0], soxr.resample(samples, rate, 16000)
    assert 0 <= len(ours) - len(expected) <= 1
    assert errors(ours[: len(expected)], expected)[1] < 2e-3


def test_resampling_removes_what_the_new_rate_cannot_hold(tmp_path):
    whistle = np.sin(np.arange(48000) * 2 * np.pi * 10_000 / 48000) * np.hanning(48000)
    ds = sounds_in(tmp_path, [recording(whistle, 48000, subtype="FLOAT")], bw.Audio(rate=16000))
    assert np.abs(ds[:]["audio"][0]).max() < 1e-3


def test_a_folder_of_sounds_with_mixed_rates(tmp_path):
    files = {"no/a.wav": recording(tones(800, 8000), 8000)}
    files["yes/b.flac"] = recording(tones(3200, 16000, 2), 16000, "FLAC")
    folder = write_files(tmp_path, files)
    with pytest.raises(bw.Error, match=r"b\.flac.*16000 Hz.*bw\.Audio\(rate="):
        bw.open(folder)[:]
    ds = bw.open(folder, types={"audio": bw.Audio(rate=16000)})
    assert list(ds.columns) == ["audio", "label", "path"]
    assert [len(one) for one in by_row(bw.Loader(ds, 2), "audio").values()] == [1600, 3200]


@pytest.mark.parametrize("kind", ["WAV", "FLAC", "OGG", "MP3"])
def test_a_cut_file_is_named(fresh, kind):
    file = recording(tones(60000, 16000), 16000, kind)
    for length in (0, 10, len(file) * 2 // 3):
        with pytest.raises(bw.Error, match=r"0001\.wav"):
            sounds_in(fresh(), [file, file[:length]])[:]


@pytest.mark.parametrize("n_mels", [80, 128])
def test_log_mel_agrees_with_whisper(tmp_path, n_mels):
    from transformers import WhisperFeatureExtractor

    rng = np.random.default_rng(0)
    clips = [
        tones(frames, 16000)[:, 0] + rng.normal(0, 0.01, frames).astype("f4")
        for frames in (150, 20_000, 500_000)
    ]
    ds = sounds_in(tmp_path, [recording(clip, 16000, subtype="FLOAT") for clip in clips])
    plan = bw.plan(audio=lambda x: bw.ops.log_mel(x, n_mels=n_mels))
    ours = next(iter(bw.Loader(ds, 3, transform=plan)))["audio"]
    expected = WhisperFeatureExtractor(n_mels)(clips, sampling_rate=16000)["input_features"]
    assert errors(ours, expected)[1] < 1e-3


def test_log_mel_refuses_sound_of_another_rate(tmp_path):
    ds = sounds_in(tmp_path, [recording(tones(800, 8000), 8000)])
    with pytest.raises(bw.Error, match="8000"):
        list(bw.Loader(ds, 1, transform=bw.plan(audio=bw.ops.log_mel)))
