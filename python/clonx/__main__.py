"""The clonx command, as pip installs it."""

import os
import signal
import sys

from ._binaries import COMMAND


def main() -> None:
    # Python ignores these, and the command would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    os.execv(COMMAND, ["clonx", *sys.argv[1:]])


if __name__ == "__main__":
    main()
