"""The declared options of `open` in Python and on the command line, and what errors carry."""

import inspect
import json
import os
import pickle
import re

import anndata as ad
import batchwell as bw
import h5py
import pytest
import scipy.sparse as sp
from batchwell import _native, _open, _options


@pytest.fixture
def run(capfd):
    """Runs a command in this process, and gives its exit code, output and messages."""

    def run(*arguments):
        code = _native.run_command(["batchwell", *map(str, arguments)])
        return code, *capfd.readouterr()

    return run


def write(path, text):
    path.write_text(text)
    return path


def test_the_signature_of_open_agrees_with_the_declarations():
    defaults = {name: of.default for name, of in inspect.signature(bw.open).parameters.items()}
    del defaults["source"]
    assert sorted(defaults) == sorted(_options.DECLARED)
    assert re.findall(r"^ {4}(\w+): ", inspect.getdoc(bw.open), re.M) == ["source", *defaults]
    for name, value in _open.checked(**defaults).items():
        assert value == _options.DECLARED[name]["default"], name
    # None leaves an option alone, so it must not hide a default that does something.
    unset = [_options.DECLARED[name]["default"] for name in defaults if defaults[name] is None]
    assert all(default in (None, [], 0) for default in unset)


def test_python_can_check_every_declared_kind():
    for name in _options.DECLARED:
        with pytest.raises(bw.Error):
            _open.checked(**{name: object()})


def test_a_folder_whose_name_is_not_utf8(tmp_path):
    cache = tmp_path / os.fsdecode(b"caf\xe9")
    bw.open(write(tmp_path / "a.txt", "a\n"), cache_dir=cache)
    assert list(cache.rglob("*.bwindex"))


@pytest.mark.parametrize(
    ("name", "text", "flags", "options"),
    [
        (
            "a.csv",
            'title\n1,5\t"x\t01/02/2024\n\t\t\n-\ty\t03/02/2024\n',
            r"""--separator \t --decimal , --quotes false --keep-empty-rows true --header a,b
            --header c --skip-lines 1 --na-values - --day-first true --encoding latin1
            --block-bytes 1K""",
            {
                "separator": "\t",
                "decimal": ",",
                "quotes": False,
                "keep_empty_rows": True,
                "skip_lines": 1,
            }
            | {"header": ["a", "b", "c"], "na_values": "-", "day_first": True, "encoding": "latin1"}
            | {"block_bytes": 1024},
        ),
        ("a.csv", "a,b\n1,2\n", "--header false", {"header": False}),
        ("a.jsonl", '{"a": 1}\n', "--on-error skip", {"on_error": "skip"}),
        (
            "a.ctf",
            "|A 1:1 |B 1 2\n",
            "--streams A=sparse:9,B=dense:2",
            {"streams": {"A": ("sparse", 9), "B": ("dense", 2)}},
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:.*unpacked copy")
def test_flags_and_keywords_find_the_same_index(run, tmp_path, name, text, flags, options):
    path, cache = write(tmp_path / name, text), tmp_path / "cache"
    assert run("index", path, "--cache-dir", cache, *flags.split())[0] == 0
    bw.open(path, cache_dir=cache, **options)
    assert len(list(cache.rglob("*.bwindex"))) == 1
    bw.open(path, cache_dir=cache, **options | {"block_bytes": 99})
    assert len(list(cache.rglob("*.bwindex"))) == 2


def test_flags_without_values(run, tmp_path):
    ad.AnnData(sp.csr_matrix([[0.0, 5], [2, 0]])).write_h5ad(path := tmp_path / "a.h5ad")
    flags = ["-c", "X", "--dense", "--row-per-file"]
    assert json.loads(run("head", path, *flags)[1]) == {"X": [[0, 5], [2, 0]]}


def test_notes_come_from_what_an_error_suggests(run, tmp_path):
    # The file's name looks like advice, and is not.
    path = write(tmp_path / "dim=1.txt", "a\n")
    code, _, messages = run("head", path, "--separator", ";")
    assert (code, messages.splitlines()[1:]) == (
        2,
        ["note: here, format= is --format NAME", "note: here, separator= is --separator SIGN"],
    )


def test_warnings_have_notes_too(run, tmp_path):
    write(tmp_path / "a.csv", "a\n1\n")
    write(tmp_path / "notes.txt", "about a\n")
    code, _, messages = run("head", tmp_path)
    assert (code, messages.splitlines()[1:]) == (0, ["note: here, format= is --format NAME"])


def test_the_advice_for_an_oversized_record_works(run, tmp_path):
    path = write(tmp_path / "a.txt", "a" * (3 << 20) + "\n")
    code, _, messages = run("inspect", path, "--memory-bytes", "2MiB")
    assert (code, "memory_bytes= is --memory-bytes SIZE" in messages) == (1, True)
    assert run("inspect", path, "--memory-bytes", "8MiB")[0] == 0
    # A small budget for the loader leaves the one for indexing alone.
    assert run("bench", path, "--memory-bytes", "2MiB", "--cache-dir", tmp_path / "c")[0] == 0


def test_a_shared_budget_raises_the_one_for_indexing(run, tmp_path):
    path = write(tmp_path / "a.edges", "0 1\n#" + "a" * (130 << 20) + "\n")
    assert "--memory-bytes" in run("bench", path)[2]
    assert run("bench", path, "--memory-bytes", "300MiB", "--cache-dir", tmp_path / "c")[0] == 0
    assert bw.Graph.open(path, memory_bytes=300 << 20).num_edges == 1
    path.unlink()


def test_errors_carry_details_through_a_pickle(tmp_path):
    with h5py.File(linked := tmp_path / "linked.h5", "w") as file:
        file["x"] = [1]
    (tmp_path / "inner").mkdir()
    with h5py.File(link := tmp_path / "inner/a.h5", "w") as file:
        file["x"] = h5py.ExternalLink(linked, "x")
    (bad := tmp_path / "a.jsonl").write_bytes(b'{"a": "\xe9"}\n')

    def details(path, **options):
        with pytest.raises(bw.Error) as caught:
            bw.open(path, **options)
        copy = pickle.loads(pickle.dumps(caught.value))
        assert (type(copy), str(copy)) == (caught.type, str(caught.value))
        return copy.reason, copy.file, sorted(copy.suggested_options)

    assert details(bad) == ("not_utf8", str(bad), ["encoding", "on_error"])
    assert details(link, columns="x") == ("link_not_allowed", str(link), ["allow_folders"])
    assert details(bad, dim="time") == (None, str(bad), ["dim", "format"])
    assert details(tmp_path / "gone.h5") == (None, str(tmp_path / "gone.h5"), [])
    assert details(bad, dense="yes") == (None, None, [])
