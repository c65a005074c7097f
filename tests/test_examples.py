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
        ("forecast", "input (16, 2, 6, 3, 5) target (16, 1, 6, 3, 5)"),
        ("episodes", "'act': float32"),
        ("tokenize_jsonl", "of 5000 documents"),
    ],
)
def test_an_example_runs_without_warnings(name, expected):
    done = subprocess.run([sys.executable, EXAMPLES / f"{name}.py"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert expected in done.stdout


def test_graphsage_learns_cora(corpus):
    command = [sys.executable, EXAMPLES / "graphsage.py", corpus / "graphs/planetoid/cora.h5"]
    assert float(subprocess.check_output(command).split()[-1]) >= 0.77


def test_links_of_cora_are_predicted(corpus):
    command = [sys.executable, EXAMPLES / "link_prediction.py", corpus / "graphs/planetoid/cora.h5"]
    assert float(subprocess.check_output(command).split()[-1]) >= 0.88


def test_classify_images_learns():
    command = [sys.executable, "-W", "error::UserWarning", EXAMPLES / "classify_images.py"]
    assert float(subprocess.check_output(command).split()[-1]) >= 0.95


def test_the_robot_policy_learns():
    command = [sys.executable, "-W", "error::UserWarning", EXAMPLES / "robot_policy.py"]
    assert float(subprocess.check_output(command).split()[-1]) >= 10
