"""Peers that need an environment of their own."""

import json
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[1]


def run_peer(environment: str, script: str, *arguments: object) -> dict[str, float]:
    """What a script prints as JSON; nothing if its environment cannot be set up here."""
    if subprocess.run(["make", "-s", f".bench/{environment}/ready"], cwd=ROOT).returncode:
        print(f"{environment} is left out: its environment could not be set up")
        return {}
    command = [f"{ROOT}/.bench/{environment}/bin/python", "-W", "ignore", "-m", f"bench.{script}"]
    variables = os.environ | {"DGLBACKEND": "pytorch", "PYTHONPATH": str(ROOT / "python")}
    printed = subprocess.check_output([*command, *map(str, arguments)], cwd=ROOT, env=variables)
    figures: dict[str, float] = json.loads(printed.splitlines()[-1])
    return figures
