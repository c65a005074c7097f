"""Runs the examples of the README and the docs, page by page, and follows their links."""

import json
import os
import re
import shlex
import textwrap
from pathlib import Path

import manual_files
import pytest
from helpers import command, examples, run_python

from bench import s3

ROOT = Path(__file__).parents[1]
PAGES = {page.stem: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}

EVERYWHERE = """
import batchwell as bw, numpy as np, pyarrow, torch
ds = bw.open("train.h5")
def train(*batch, **more): assert len(batch[0])
"""
# What an example takes as given, by its page and some of its text.
GIVEN = {
    ("datasets", "ds.filter("): """
        ds = bw.from_arrays({"n": [4, 2], "lang": ["en", "fr"], "score": [0.5, None]})""",
    ("distributed", "dcp.load"): "model, resuming = torch.nn.Linear(2, 2), False",
    ("graphs", "criterion"): """
        from torch_geometric.nn import GraphSAGE
        model, criterion = GraphSAGE(8, 4, 2, 10), torch.nn.CrossEntropyLoss()
        train_mask = np.arange(300) < 50""",
    ("graphs", "batch.blocks"): """
        batch = next(iter(bw.NeighborLoader(graph, [5, 5], layout="blocks", to="torch")))
        layers = model.convs""",
    ("graphs", "seed_times"): """
        graph = bw.Graph(np.array([[0, 1], [1, 2]]), edge_features={"time": np.array([3, 4])})
        seeds, seed_times = [1, 2], [4, 5]""",
    ("graphs", "authorship"): """
        authorship = citations = np.array([[0, 1], [1, 2]])
        papers, mask = {"x": np.ones((3, 2), "f4")}, np.array([False, True, True])""",
    ("graphs", "churn"): """
        users = bw.from_arrays({"id": [7, 8]})
        reviews = bw.from_arrays({"id": [1, 2], "user_id": [8, None], "t": [3, 4]})
        task = bw.from_arrays({"user_id": [8], "t": [5], "churn": [True]})""",
    ("loaders", "per_row"): """
        ds, per_row = bw.open("train.h5", {"label": "y", "site": "meta/y"}), np.arange(300)""",
    ("loaders", "max_tokens"): 'ds = bw.from_arrays({"tokens": [[1, 2], [3]]})',
    ("loaders", "def flip"): 'ds = bw.open("train.h5")',
    ("moving", "bw.Graph(data)"): """
        from torch_geometric.data import Data
        from torch_geometric.nn import GraphSAGE
        import h5py
        data = Data(**{name: torch.as_tensor(of[:]) for name, of in h5py.File("cora.h5").items()})
        model = GraphSAGE(8, 4, 2, 10)""",
    ("parquet", "arrow_table"): """
        import pandas
        array, frame = np.ones((2, 3)), pandas.DataFrame({"label": ["a", "b"]})
        arrow_table = pyarrow.table(frame)""",
    ("strings", "Strings.pack"): 'values = [f"https://example.org/{n}" for n in range(10)]',
    ("tokens", "TrainingArguments"): """
        from transformers import GPT2Config, GPT2LMHeadModel
        model = GPT2LMHeadModel(GPT2Config(vocab_size=512, n_embd=8, n_layer=1, n_head=1))""",
    ("training", "ds.split"): """
        ds = bw.from_arrays({"x": np.eye(64, dtype="f4")[:5].repeat(2, 0), "y": np.arange(10) // 2})
        loader = bw.Loader(ds, 4)""",
    ("windows", "ds.windows"): 'ds = bw.open("era5/*.nc")',
}


@pytest.fixture
def bucket(s3_port, monkeypatch):
    """Puts files where the examples look for them. Gives the URL that stands for example.org."""
    client, endpoint = s3.client(s3_port), s3.options(s3_port)["endpoint"]
    if "bucket" not in [known["Name"] for known in client.list_buckets()["Buckets"]]:
        client.create_bucket(Bucket="bucket")
    public = {"cells.h5ad": "cells.h5ad"} | {
        f"{name}.parquet": "captions/a.parquet" for name in "ab"
    }
    for key, file in [("train/a.h5", "train.h5"), *((f"public/{k}", v) for k, v in public.items())]:
        client.put_object(Bucket="bucket", Key=key, Body=Path(file).read_bytes())
    rule = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject"}
    rules = [rule | {"Resource": "arn:aws:s3:::bucket/public/*"}]
    client.put_bucket_policy(
        Bucket="bucket", Policy=json.dumps({"Version": "2012-10-17", "Statement": rules})
    )

    keys = {f"aws_{name}": value for name, value in s3.KEYS.items()}
    Path("aws").write_text("[lab]\n" + "".join(f"{name} = {key}\n" for name, key in keys.items()))
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    # Should the keys fail, the search for others must stay on this machine.
    variables = keys | {"aws_ec2_metadata_disabled": "true", "aws_region": "us-east-1"}
    variables |= dict.fromkeys(["aws_endpoint_url", "aws_metadata_endpoint"], endpoint)
    variables |= dict.fromkeys(
        ["aws_shared_credentials_file", "aws_config_file"], str(Path("aws").absolute())
    )
    for name, value in variables.items():
        monkeypatch.setenv(name.upper(), value)
    return f"{endpoint}/bucket/public"


def run_line(line):
    program, *arguments = shlex.split(line, comments=True)
    if program == "make":
        assert re.search(rf"^{arguments[0]}:", (ROOT / "Makefile").read_text(), re.MULTILINE)
        return
    assert program == "batchwell"
    done = command(*arguments)
    assert done.returncode == 0, (line, done.stderr)


@pytest.mark.filterwarnings("ignore:.*bad record")
@pytest.mark.parametrize(
    "page", [name for name in PAGES if examples(PAGES[name]) and name != "tutorial"]
)
def test_the_examples_run(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    manual_files.write()
    alone = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": s3.free_port(), "RANK": 0, "WORLD_SIZE": 1}
    for name, value in (
        (alone | {"GLOO_SOCKET_IFNAME": "lo"}).items() if page == "distributed" else []
    ):
        monkeypatch.setenv(name, str(value))
    exec(EVERYWHERE, names := {})
    try:
        for language, code in examples(PAGES[page]):
            if "://" in code and ("s3://" in code or "example.org" in code):
                code = code.replace("https://example.org", request.getfixturevalue("bucket"))
            if language == "sh":
                list(map(run_line, code.splitlines()))
            # That one needs a cluster, and runs in the test that has one.
            elif "batchwell.ray" not in code:
                for given in (
                    given for (at, text), given in GIVEN.items() if at == page and text in code
                ):
                    exec(textwrap.dedent(given), names)
                exec(code, names)
    finally:
        if (group := names["torch"].distributed).is_initialized():
            group.destroy_process_group()


def test_the_tutorial_prints_what_it_says_in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "".join(code for _, code in examples(PAGES["tutorial"]))
    assert run_python(code).splitlines() == re.findall(r"^print.*  # (.*)", code, re.MULTILINE)


def test_the_first_example_needs_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len(run_python(examples(PAGES["README"])[0][1]).splitlines()) == 3 * 4


def test_links_lead_to_pages_and_headings():
    for page in PAGES.values():
        for path, anchor in re.findall(
            r"\]\((?!https:)([^)#\s]*)(?:#([^)]*))?\)", page.read_text()
        ):
            text = (page.parent / path if path else page).read_text()
            headings = [
                re.sub(r"[^\w -]", "", h).lower() for h in re.findall(r"^#+ (.*)", text, re.M)
            ]
            assert not anchor or anchor in [h.replace(" ", "-") for h in headings], (page, anchor)
