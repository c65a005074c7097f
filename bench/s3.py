"""A real S3 server on loopback, and a proxy that counts, delays and fails its requests."""

import asyncio
import os
import random
import re
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

MINIO = Path(sys.prefix, "minio/bin/minio")
KEYS = {"access_key_id": "loopback-user", "secret_access_key": "loopback-secret"}
BUCKET = "data"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def options(port: int, **more: Any) -> dict[str, Any]:
    """The endpoint and the keys are always given, so that no client looks anywhere else."""
    return {"endpoint": f"http://127.0.0.1:{port}", **KEYS, **more}


def client(port: int) -> Any:
    config = Config(signature_version="s3v4", retries={"max_attempts": 0})
    keys = {f"aws_{name}": value for name, value in KEYS.items()}
    return boto3.client(
        "s3", "us-east-1", endpoint_url=options(port)["endpoint"], config=config, **keys
    )


@contextmanager
def server(folder: Path) -> Iterator[int]:
    """Runs MinIO with one bucket, and gives its port."""
    port, user, password = free_port(), *KEYS.values()
    variables = {"MINIO_ROOT_USER": user, "MINIO_ROOT_PASSWORD": password}
    variables |= dict.fromkeys(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"], "off")
    # It turns requests away beyond a number that it takes from the memory.
    variables |= {"MINIO_API_REQUESTS_MAX": "2000", "HOME": str(folder)}
    command = [
        str(MINIO),
        "server",
        "--quiet",
        "--address",
        f"127.0.0.1:{port}",
        f"{folder}/objects",
    ]
    with subprocess.Popen(
        command, env=os.environ | variables, stdout=subprocess.DEVNULL
    ) as process:
        try:
            for tries_left in reversed(range(300)):
                try:
                    client(port).create_bucket(Bucket=BUCKET)
                    break
                except (BotoCoreError, ClientError):
                    if not tries_left or process.poll() is not None:
                        raise
                    time.sleep(0.1)
            yield port
        finally:
            process.kill()


class Proxy:
    """Passes requests on to a port. A `failing` share is throttled, reset or cut short."""

    def __init__(self, target: int, delay: float = 0, failing: float = 0) -> None:
        self.target, self.delay, self.failing = target, delay, failing
        self.requests = self.bytes = self.failed = self.most_at_once = self._under_way = 0
        self._random, self._loop = random.Random(0), asyncio.new_event_loop()
        starting = asyncio.start_server(self._serve, "127.0.0.1", backlog=1024, limit=1 << 22)
        self._server = self._loop.run_until_complete(starting)
        self.port = int(self._server.sockets[0].getsockname()[1])
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self) -> "Proxy":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        async def close() -> None:
            self._server.close()
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _serve(self, asking: asyncio.StreamReader, back: asyncio.StreamWriter) -> None:
        writers = [back]
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            answering, on = await asyncio.open_connection("127.0.0.1", self.target, limit=1 << 22)
            writers.append(on)
            while True:
                request = await _message(asking)
                self.requests, self._under_way = self.requests + 1, self._under_way + 1
                self.most_at_once = max(self.most_at_once, self._under_way)
                await asyncio.sleep(self.delay)
                on.write(request)
                answer = await _message(answering, has_body=not request.startswith(b"HEAD"))
                self.bytes, self._under_way = self.bytes + len(answer), self._under_way - 1
                if self._random.random() < self.failing:
                    refusal = b"HTTP/1.1 %d No\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"
                    faults = [refusal % 503, refusal % 429, refusal % 500, b"", answer[:-1]]
                    back.write(faults[self.failed % len(faults)])
                    self.failed += 1
                    break
                back.write(answer)
        for writer in writers:
            writer.close()


async def _message(source: asyncio.StreamReader, has_body: bool = True) -> bytes:
    head = await source.readuntil(b"\r\n\r\n")
    if has_body and (length := re.search(rb"(?i)\ncontent-length: (\d+)", head)):
        return head + await source.readexactly(int(length[1]))
    is_chunked = has_body and b"chunked" in head
    return head + await source.readuntil(b"\r\n0\r\n\r\n") if is_chunked else head


if __name__ == "__main__":
    with Proxy(int(sys.argv[1]), float(sys.argv[2])) as proxy:
        print(proxy.port, flush=True)
        sys.stdin.read()
