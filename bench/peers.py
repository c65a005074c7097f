"""Peers that need an environment of their own. Each stays up, and measures when it is asked."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]


@contextmanager
def peer(environment: str, script: str, *arguments: object) -> Iterator[Callable[[str], Any]]:
    """Gives a function that calls, by name, one of those that the script passed to `serve`."""
    if subprocess.run(["make", "-s", f".bench/{environment}/ready"], cwd=ROOT).returncode:
        raise SystemExit(f"the environment of {environment} could not be set up")
    command = [f"{ROOT}/.bench/{environment}/bin/python", "-W", "ignore", "-m", f"bench.{script}"]
    with subprocess.Popen(
        [*command, *map(str, arguments)],
        cwd=ROOT,
        env=os.environ | {"DGLBACKEND": "pytorch"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:

        def ask(name: str) -> Any:
            assert process.stdin and process.stdout
            print(name, file=process.stdin, flush=True)
            while not (line := process.stdout.readline()).startswith("answer "):
                if not line:
                    raise SystemExit(f"{environment} failed")
            return json.loads(line.removeprefix("answer "))

        ask("ready")
        yield ask


def serve(**functions: Callable[[], object]) -> None:
    for name in map(str.strip, iter(sys.stdin.readline, "")):
        with redirect_stdout(sys.stderr):
            answer = name == "ready" or functions[name]()
        print("answer", json.dumps(answer), flush=True)
