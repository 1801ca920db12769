"""The clonx command, as pip installs it."""

import os
import signal
import sys

from ._binaries import COMMAND
from ._errors import Error
from ._native import library


def main() -> None:
    try:
        library()
    except Error as error:
        sys.exit(f"clonx: {error}")
    # Python ignores these, and the command would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    os.execv(COMMAND, ["clonx", *sys.argv[1:]])


if __name__ == "__main__":
    main()
