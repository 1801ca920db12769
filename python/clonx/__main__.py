"""The clonx command, as pip installs it."""

import os
import signal
import sys

from ._binaries import COMMAND


def main() -> None:
    if sys.platform == "win32":
        # There, execv() does not wait. Ctrl-C reaches the command too, which ends on it.
        import subprocess

        signal.signal(signal.SIGINT, signal.SIG_IGN)
        status = subprocess.call([COMMAND, *sys.argv[1:]], close_fds=False)
        sys.exit(status - (status >> 31 << 32))  # Python takes only a signed one
    # Python ignores these, and the command would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    os.execv(COMMAND, ["clonx", *sys.argv[1:]])


if __name__ == "__main__":
    main()
