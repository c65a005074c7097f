"""`table.h5` from S3 on loopback, and the costs that the page on large jobs is worked out from."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import batchwell as bw

from . import s3
from .clock import BATCH_SIZE, MEMORY_BYTES
from .ours import our_digest, our_rate
from .race import Peer, agree, race
from .workloads import FOLDER, opener, workload

URL, DELAY, CHUNKS = f"s3://{s3.BUCKET}/table.h5", 0.03, 1954


@contextmanager
def _bucket() -> Iterator[tuple[int, Path]]:
    path = workload("table.h5")
    with tempfile.TemporaryDirectory(dir=FOLDER) as folder, s3.server(Path(folder)) as port:
        s3.client(port).upload_file(str(path), s3.BUCKET, path.name)
        yield port, Path(folder)


@contextmanager
def through_proxy(port: int, delay: float, url: str = URL) -> Iterator[Callable[..., bw.Dataset]]:
    """The proxy has a process of its own, so that it does not share this one's GIL."""
    command = [sys.executable, "-m", "bench.s3", str(port), str(delay)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as proxy:
        assert proxy.stdout
        yield partial(bw.open, url, storage_options=s3.options(int(proxy.stdout.readline())))


def bucket() -> None:
    with (
        _bucket() as (port, _),
        through_proxy(port, 0) as near,
        through_proxy(port, DELAY) as far,
    ):
        agree(URL, our_digest(far), our_digest(opener("table.h5")))
        race("`table.h5` from S3, 30 ms away", our_rate(far), Peer("no delay", our_rate(near), 0.7))


def bucket_costs() -> None:
    print("\ntable.h5 from S3, 30 ms away: requests, megabytes and seconds")
    with _bucket() as (port, folder), s3.Proxy(port, DELAY) as proxy:

        @contextmanager
        def counted(work: str) -> Iterator[None]:
            proxy.requests = proxy.bytes = 0
            started = time.perf_counter()
            yield
            took = time.perf_counter() - started
            print(f"  {work:46}{proxy.requests:>8,}{proxy.bytes / 1e6:>10.2f}{took:>8.2f}")

        settings, index = s3.options(proxy.port), f"s3://{s3.BUCKET}/table.index"
        with counted(f"indexing {CHUNKS:,} chunks"):
            bw.open(URL, storage_options=settings, cache_dir=folder / "first")
        flags = [f"--storage-option={name}={value}" for name, value in settings.items()]
        command = [sys.executable, "-m", "batchwell", "index", URL, "--out", index, *flags]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        with counted("opening with a portable index"):
            ds = bw.open(URL, storage_options=settings, cache_dir=folder / "second", index=index)
        loader = partial(bw.Loader, ds, BATCH_SIZE, True, memory_bytes=MEMORY_BYTES)
        with counted("making a loader"):
            loader()
        with counted("an epoch"):
            sum(1 for _ in loader())
        for rank in range(4):
            with counted(f"rank {rank} of 4"):
                sum(1 for _ in loader(rank=rank, world_size=4))
