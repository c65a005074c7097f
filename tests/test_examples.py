import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("single_cell", "399 genes in common"),
        ("climate", "['jan.nc', 'feb.nc', 'mar.nc']"),
        ("episodes", "'act': float32"),
        ("tokenize_jsonl", "of 5000 documents"),
    ],
)
def test_an_example_runs_without_warnings(name, expected):
    done = subprocess.run([sys.executable, EXAMPLES / f"{name}.py"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert expected in done.stdout
