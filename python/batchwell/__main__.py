"""The `batchwell` command."""

import signal
import sys

from . import _native


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.run_command(["batchwell", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
