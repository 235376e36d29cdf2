"""The program of every training rank but the first. It only trains, and ends with its parent."""

import json
import os
import signal
import sys
import threading


def main() -> None:
    # The command decides what a signal means. Slurm and terminals send theirs to us too.
    for name in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR2):
        signal.signal(name, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()

    from treated.training.fit import take_part
    from treated.training.ranks import Invitation

    take_part(Invitation(**json.loads(sys.argv[1])), rank=int(sys.argv[2]))


def _end_with_parent() -> None:
    os.read(0, 1)  # the parent never writes, so this returns when it has gone, even by SIGKILL
    os._exit(1)


if __name__ == "__main__":
    main()
