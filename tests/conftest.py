import os
from pathlib import Path

import batchwell as bw
import hdf5plugin
import pytest
from hypothesis import HealthCheck, settings

from bench import s3

# Once netCDF4 is imported, h5py would find its filters, which are built for another HDF5.
hdf5plugin.register()

# The tests already fill every core, so the thread pools of NumPy and torch would only spin.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
    max_examples=int(os.environ.get("BATCHWELL_EXAMPLES", "100")),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _own_environment(tmp_path_factory):
    os.environ["BATCHWELL_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    for name in ("RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"):
        os.environ.pop(name, None)


@pytest.fixture(scope="session")
def corpus():
    folder = Path(os.environ.get("BATCHWELL_CORPUS", Path(__file__).parents[2] / "shared/corpus"))
    if not folder.is_dir():
        message = f"there is no corpus at {folder}; set BATCHWELL_CORPUS"
        (pytest.fail if os.environ.get("BATCHWELL_REQUIRE_CORPUS") else pytest.skip)(message)
    return folder


@pytest.fixture(scope="session")
def s3_port(tmp_path_factory):
    if not s3.MINIO.exists():
        message = "there is no S3 server; `make s3-server` installs one with micromamba"
        (pytest.fail if os.environ.get("BATCHWELL_REQUIRE_S3") else pytest.skip)(message)
    with s3.server(tmp_path_factory.mktemp("minio")) as port:
        yield port


class Bucket:
    def __init__(self, port):
        self.port, self.client = port, s3.client(port)

    def put(self, key, content):
        body = content.read_bytes() if isinstance(content, Path) else content
        self.client.put_object(Bucket=s3.BUCKET, Key=key, Body=body)
        return f"s3://{s3.BUCKET}/{key}"

    def open(self, url, through=None, **options):
        return bw.open(url, storage_options=s3.options((through or self).port), **options)


@pytest.fixture(scope="module")
def bucket(s3_port):
    return Bucket(s3_port)


@pytest.fixture(scope="session")
def fresh(tmp_path_factory):
    """Gives a new folder at each call, for tests that run many examples."""
    return lambda: tmp_path_factory.mktemp("example", numbered=True)


def pytest_collection_modifyitems(items):
    """The longest test goes first, so that no worker is left alone with it at the end."""
    items.sort(key=lambda item: not item.name.startswith("test_ray_"))
