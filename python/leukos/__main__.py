"""The `leukos` command."""

import signal
import sys

from leukos import _leukos


def main() -> None:
    # Python's own handler would only be heard once the command had ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_leukos.main(["leukos", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
