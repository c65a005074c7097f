"""Other ways to get shuffled frames: a decoder in each worker, and a seek for each frame."""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import av
from torch.utils.data import DataLoader, Dataset

from .clock import THREADS, UNCUT, rate
from .peers import serve

PATH, ROWS = sys.argv[1], 32


class WithPyAV(Dataset):  # type: ignore[misc]
    def __len__(self) -> int:
        with av.open(PATH) as file:
            return int(file.streams.video[0].frames)

    @cached_property
    def file(self) -> Any:
        file = av.open(PATH)
        file.streams.video[0].thread_count = 1
        return file

    def __getitem__(self, row: int) -> Any:
        stream = self.file.streams.video[0]
        tick = int(row / stream.average_rate / stream.time_base)
        self.file.seek(tick, stream=stream)
        frame = next(frame for frame in self.file.decode(stream) if frame.pts >= tick)
        return frame.to_ndarray(format="rgb24")


class WithTorchcodec(WithPyAV):
    @cached_property
    def file(self) -> Any:
        from torchcodec.decoders import VideoDecoder

        return VideoDecoder(PATH, seek_mode="approximate", dimension_order="NHWC")

    def __getitem__(self, row: int) -> Any:
        return self.file[row]


def in_order(_: int) -> int:
    return sum(1 for _ in WithPyAV().file.decode(video=0))


def shuffled(kind: type[WithPyAV]) -> Any:
    return rate(lambda: DataLoader(kind(), ROWS, shuffle=True, num_workers=THREADS))


if __name__ == "__main__":
    serve(
        pyav=shuffled(WithPyAV),
        torchcodec=shuffled(WithTorchcodec),
        floor=rate(
            lambda: ThreadPoolExecutor(THREADS).map(in_order, range(THREADS)), int, most=UNCUT
        ),
    )
