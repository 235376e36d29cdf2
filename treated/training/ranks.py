"""Train on several ranks in a child process, so that the rest of the command runs only once.

Lightning's own launcher starts the ranks, but on the program `worker`, which only trains. On the
command itself, its launchers lose what users rely on: `ddp` repeats the whole command, or the
user's script, in every rank, and `ddp_spawn` fails in a script without a main guard.

srun and torchrun may start a command once a node or once a device. The first process then
runs it, and the others only lend their devices to its training.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Any, NamedTuple, TypeVar

import cloudpickle
import torch
from torch.distributed import DistError, TCPStore

from treated.errors import UserError
from treated.store import write_atomically
from treated.training.job import Point, TrainingJob, read_history

LOOPBACK = "127.0.0.1"
_PORTS = range(20_000, 30_000)


@dataclass(frozen=True)
class Launch:
    index: int = 0
    processes: int = 1
    address: str = LOOPBACK  # where the first process listens
    port: int = 0


def detect_launch(nodes: int) -> Launch:
    environment = os.environ
    if "RANK" in environment and "WORLD_SIZE" in environment:
        return _from_master(int(environment["RANK"]), int(environment["WORLD_SIZE"]))
    # Unlike SLURM_NTASKS, this is set only for processes that srun really started.
    if (tasks := int(environment.get("SLURM_STEP_NUM_TASKS", 1))) > 1:
        return _from_srun(tasks)
    if "NODE_RANK" in environment:
        return _from_master(int(environment["NODE_RANK"]), nodes)
    return Launch()


def _from_srun(tasks: int) -> Launch:
    from pytorch_lightning.plugins.environments import SLURMEnvironment  # slow to import

    environment = os.environ
    if environment.get("SLURM_STEP_NUM_NODES") == "1":
        address = LOOPBACK
    else:
        first = SLURMEnvironment.resolve_root_node_address(environment["SLURM_STEP_NODELIST"])
        address = environment.get("MASTER_ADDR") or first
    # Jobs and steps that share a node need different ports.
    number = int(environment["SLURM_JOB_ID"]) * 7 + int(environment.get("SLURM_STEP_ID", 0))
    port = int(environment.get("MASTER_PORT") or _PORTS[number % len(_PORTS)])
    return Launch(int(environment["SLURM_PROCID"]), tasks, address, port)


def _from_master(index: int, processes: int) -> Launch:
    if processes == 1:
        return Launch()
    address, port = os.environ.get("MASTER_ADDR"), os.environ.get("MASTER_PORT", "")
    if not address or not port.isdigit():
        raise UserError("Set MASTER_ADDR and MASTER_PORT to the first node and a free port on it.")
    if not 0 <= index < processes:
        raise UserError(f"This process has rank {index}, but there are only {processes}.")
    return Launch(index, processes, LOOPBACK if address == "localhost" else address, int(port))


POLL_SECONDS = 0.2
_JOIN_TIMEOUT = timedelta(minutes=30)
_LEAVE_TIMEOUT = timedelta(seconds=20)
_FAILURE = "treated/failure"


class Invitation(NamedTuple):
    """One training, and the store at which its ranks meet."""

    job_file: str
    address: str
    port: int
    nodes: int
    devices: int


def host_store(address: str, port: int = 0, processes: int = 1) -> TCPStore:
    """Returns once this many processes, with this one, have connected."""
    descriptor = None
    if address == LOOPBACK:  # left to itself, PyTorch listens on every interface
        listener = socket.create_server((LOOPBACK, port))
        port, descriptor = listener.getsockname()[1], listener.detach()
    return TCPStore(
        address, port, processes, is_master=True, timeout=_JOIN_TIMEOUT, master_listen_fd=descriptor
    )


def report(address: str, port: int, failure: str) -> None:
    """Only a training's first failure is kept, since the later ones follow from it."""
    with suppress(DistError):
        TCPStore(address, port, timeout=_LEAVE_TIMEOUT).compare_set(_FAILURE, "", failure)


def first_failure(store: TCPStore) -> str | None:
    return store.get(_FAILURE).decode() if store.check([_FAILURE]) else None


class Mailbox:
    """How a launcher's first process tells the others what to train, and when to leave.

    They cannot work it out: the cache, and a sweep's trials, decide what is trained.
    """

    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self._store = _launchers_store(launch)
        # torchrun keeps its store when it restarts the processes.
        attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
        command = self._store.add(f"{attempt}/commands/{launch.index}", 1)
        self._prefix = f"{attempt}/{command}"
        self._messages = 0

    @property
    def _next_key(self) -> str:
        return f"{self._prefix}/message/{self._messages}"

    def send(self, message: Invitation | bool) -> None:
        self._store.set(self._next_key, json.dumps(message))
        self._messages += 1

    def has_message(self) -> bool:
        return self._store.check([self._next_key])

    def receive(self) -> Invitation | bool:
        """The next training or, once the command has ended, whether it succeeded."""
        while not self.has_message():  # unlike the store's own wait, this lets signals through
            time.sleep(POLL_SECONDS)
        message = json.loads(self._store.get(self._next_key))
        self._messages += 1
        return Invitation(*message) if isinstance(message, list) else message

    def leave(self) -> None:
        with suppress(DistError):
            self._store.set(self._left_key(self.launch.index), "")

    def has_leavers(self) -> bool:
        return any(self._store.check([self._left_key(i)]) for i in range(self.launch.processes))

    def _left_key(self, index: int) -> str:
        return f"{self._prefix}/left/{index}"

    def dismiss(self, succeeded: bool) -> None:
        """The store ends with this process, so the others must have read their last message."""
        with suppress(DistError):
            self.send(succeeded)
            left = [self._left_key(index) for index in range(1, self.launch.processes)]
            self._store.wait(left, _LEAVE_TIMEOUT)


@cache  # a script may run many commands
def _launchers_store(launch: Launch) -> TCPStore:
    if launch.index == 0 and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True":
        return host_store(launch.address, launch.port, launch.processes)
    return TCPStore(launch.address, launch.port, launch.processes, timeout=_JOIN_TIMEOUT)


@contextmanager
def explaining_lost_contact(launch: Launch) -> Iterator[None]:
    try:
        yield
    except (DistError, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise UserError(
            f"Process {launch.index} has no contact with the others at "
            f"{launch.address}:{launch.port} ({reason})."
        ) from error


Result = TypeVar("Result")

_mailbox: Mailbox | None = None  # set while the first of a launcher's processes runs its command


def run_once(
    trainer_options: Mapping[str, Any],
    command: Callable[[], Result],
    *,
    share_failure: bool = False,
) -> Result | None:
    """Run `command` in a launcher's first process. The others help it train, and return None.

    With `share_failure` they raise if it fails, for callers that go on to read its results.
    """
    global _mailbox
    nodes = trainer_options.get("num_nodes", 1)
    alone = nodes == 1 and trainer_options.get("devices", 1) == 1
    launch = Launch() if alone else detect_launch(nodes)
    if launch.processes == 1 or _mailbox:
        return command()
    with explaining_lost_contact(launch):
        mailbox = Mailbox(launch)
        if launch.index > 0:
            if not _follow(mailbox) and share_failure:
                raise UserError("The run failed in the first process: see its output.")
            return None
    _mailbox, succeeded = mailbox, False
    try:
        result = command()
        succeeded = True
        return result
    finally:
        _mailbox = None
        mailbox.dismiss(succeeded)


def train_in_child(
    job: TrainingJob, *, nodes: int, devices: int, on_point: Callable[[Point], None]
) -> None:
    launch = _mailbox.launch if _mailbox else Launch()
    if launch.processes not in (nodes, nodes * devices):
        raise UserError(
            f"trainer.num_nodes={nodes} with trainer.devices={devices} needs the command started "
            f"once a node or once a device, but it was started {launch.processes} time(s). "
            "Use `treated submit`, srun or torchrun."
        )
    write_atomically(job_file := job.scratch / "job.pickle", cloudpickle.dumps(job))
    store = host_store(launch.address)
    invitation = Invitation(str(job_file), launch.address, store.port, nodes, devices)
    if _mailbox:
        _mailbox.send(invitation)
    seen = read_history(job.folder)
    with _worker(invitation, launch) as worker:
        status = None
        while status is None:
            with suppress(subprocess.TimeoutExpired):
                status = worker.wait(POLL_SECONDS)
            for point in read_history(job.folder):
                if point not in seen:
                    seen.append(point)
                    on_point(point)
            failure = first_failure(store) or (status and _ending(status))
            if not failure and _mailbox and _mailbox.has_leavers():
                failure = "Another of the launcher's processes has stopped."
            if failure:
                raise UserError(
                    f"{failure} Run the same command again to go on from the last finished epoch."
                )


def _follow(mailbox: Mailbox) -> bool:
    """Lend this process's devices to each training, and return whether the command succeeded."""
    try:
        while isinstance(invitation := mailbox.receive(), Invitation):
            with _worker(invitation, mailbox.launch) as worker:
                while not mailbox.has_message() and worker.poll() is None:
                    time.sleep(POLL_SECONDS)
                if worker.returncode:
                    report(invitation.address, invitation.port, _ending(worker.returncode))
        return invitation
    finally:
        mailbox.leave()


def _ending(status: int) -> str:
    if status < 0:
        return f"A training rank was killed by signal {-status}, perhaps for lack of memory."
    return f"A training rank exited with status {status}."


@contextmanager
def _worker(invitation: Invitation, launch: Launch) -> Iterator[subprocess.Popen[bytes]]:
    worker = subprocess.Popen(
        [sys.executable, "-m", "treated.training.worker", invitation.job_file],
        env=_environment(invitation, launch),
        stdin=subprocess.PIPE,  # it closes when this process dies, and that ends the ranks
        start_new_session=True,  # one process group, out of reach of Ctrl-C
    )
    try:
        yield worker
    finally:
        with suppress(ProcessLookupError, PermissionError):  # they have all ended
            os.killpg(worker.pid, signal.SIGKILL)
        worker.communicate()


def _environment(invitation: Invitation, launch: Launch) -> dict[str, str]:
    """The variables from which Lightning learns a process's place."""
    launchers_own = ("RANK", "LOCAL_RANK", "WORLD_SIZE")
    environment = {name: value for name, value in os.environ.items() if name not in launchers_own}
    node, threads = launch.index, torch.get_num_threads()
    if launch.processes == invitation.nodes:  # Lightning starts a rank for each device
        threads = max(threads // invitation.devices, 1)
    else:
        node, device = divmod(launch.index, invitation.devices)
        environment["LOCAL_RANK"] = str(device)
    if invitation.address == LOOPBACK:
        environment.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    return environment | {
        "NODE_RANK": str(node),
        "MASTER_ADDR": invitation.address,
        "MASTER_PORT": str(invitation.port),
        "TORCHELASTIC_USE_AGENT_STORE": "True",  # as under torchrun, no rank hosts the store
        "OMP_NUM_THREADS": str(threads),
        # The child imports what this process would, and in the same order.
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "PYTHONSAFEPATH": "1",
    }
