"""The program of every training rank but the first. It only trains, and ends with its parent."""

import json
import os
import re
import signal
import sys
import threading

LOST_CONTACT = 75  # the exit status of a rank that stopped only because another one did


def lost_contact(error: RuntimeError) -> bool:
    """gloo has no error class of its own for this."""
    return bool(re.search("Connection (closed|reset|was likely closed)|Broken pipe", str(error)))


def main() -> None:
    # The command decides what a signal means. Slurm and terminals send theirs to us too.
    for name in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR2):
        signal.signal(name, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()

    from treated.training.fit import take_part
    from treated.training.team import Invitation

    try:
        take_part(Invitation(**json.loads(sys.argv[1])), rank=int(sys.argv[2]))
    except RuntimeError as error:
        if not lost_contact(error):
            raise
        sys.exit(LOST_CONTACT)  # a traceback here would hide the real cause


def _end_with_parent() -> None:
    os.read(0, 1)  # the parent never writes, so this returns when it has gone, even by SIGKILL
    os._exit(LOST_CONTACT)


if __name__ == "__main__":
    main()
