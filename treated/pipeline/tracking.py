"""Mirror a command to one Weights & Biases run.

The disk is the record, so nothing here prompts, and a failure of W&B only warns.
"""

from __future__ import annotations

import configparser
import logging
import math
import netrc
import os
import signal
import tempfile
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from treated.errors import UserError
from treated.nested import flatten
from treated.pipeline.schema import Config
from treated.store import write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

EXAMPLES, GUARD = "examples", "guard"
# Any other name may be a folder or a private repository, whose weights the guard would hold.
_PUBLIC_MODELS = {"FacebookAI/roberta-base", "distilbert/distilroberta-base"}


def is_private(config: Config) -> bool:
    """Whether the run reads the user's own data or model. `config` is a plan's."""
    own = [config.data.train, config.data.test, config.attack.file, config.model.victim]
    models = filter(None, [config.model.pretrained, config.detect.proofreader])
    return any(own) or not _PUBLIC_MODELS.issuperset(models)


def allowed(config: Config) -> list[str]:
    if config.wandb.upload is not None:
        return list(config.wandb.upload)
    return [] if is_private(config) else [EXAMPLES, GUARD]


MODES = ("online", "offline", "disabled")
_ONLINE = ("online", "shared")
_OLDER_NAMES = {"dryrun": "offline", "run": "online"}  # W&B still takes them
CONNECT_SECONDS = 30
UPLOAD_SECONDS = 600
_LONGEST_REASON = 300
# Without the first, even an offline run sends crash reports and analytics.
_QUIET = {"WANDB_ERROR_REPORTING": "false", "WANDB_SILENT": "true"}
# Each yields to the user's own setting of W&B.
_DEFAULTS: dict[str, Any] = {
    "project": "treated",
    "console": "off",
    "reinit": "return_previous",  # a WandbLogger joins this run, in a notebook too
    "init_timeout": CONNECT_SECONDS,
    "finish_timeout": UPLOAD_SECONDS,
    "finish_timeout_raises": True,  # else WANDB_SILENT hides that an upload was given up
}
# Warnings and tracebacks quote texts, and so may a script, a notebook's cells or a git diff.
# An account's own preference can turn the saving of code on.
_PRIVATE: dict[str, Any] = {"console": "off", "capture_loggers": None, "save_code": False}
_NOT_ONLINE = "W&B could not go online (%s). Logging offline instead."
_NOT_STARTED = "W&B could not start (%s). The run goes on without it."

log = logging.getLogger(__name__)


class Tracker:
    """Logs to a W&B run. Without one, it does nothing."""

    def __init__(self, run: Any = None) -> None:
        self.metrics: dict[str, Any] = {}
        self._run = run
        self._step_names: set[str] = set()
        self._warned = False

    def log_curve(self, point: Mapping[str, Any]) -> None:
        """Add one point to the training curves. Those named X/... are drawn against X/step."""
        if self._run is None:
            return
        with self._only_warning():
            for name in {name for name in point if name.endswith("/step")} - self._step_names:
                self._step_names.add(name)
                self._run.define_metric(f"{name.removesuffix('step')}*", step_metric=name)
            self._log(point)

    def log_metrics(self, metrics: Mapping[str, Any]) -> None:
        """Record values in the run's history and summary. Undefined ones are left out."""
        defined = {name: value for name, value in metrics.items() if _defined(value)}
        self.metrics |= defined
        if self._run is not None:
            with self._only_warning():
                self._log(defined)

    def log_table(self, name: str, frame: DataFrame) -> None:
        if self._run is None:
            return
        import wandb

        with self._only_warning():
            # As objects, cells keep their own types: "007" stays text, and labels may be mixed.
            cells = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
            columns: list[Any] = [str(column) for column in frame.columns]
            self._log({name: wandb.Table(columns, data=cells, allow_mixed_types=True)})

    def log_figures(self, figures: Mapping[str, Figure]) -> None:
        if self._run is None:
            return
        import wandb

        with self._only_warning(), tempfile.TemporaryDirectory() as folder:
            images = {}
            for index, (name, figure) in enumerate(figures.items()):
                path = f"{folder}/{index}.png"
                figure.savefig(path)
                images[f"figures/{name}"] = wandb.Image(path)
            self._log(images)

    def log_guard(self, folder: Path) -> None:
        """Attach the saved guard as an artifact."""
        if self._run is None:
            return
        import wandb

        with self._only_warning():
            artifact = wandb.Artifact(f"guard-{self._run.id}", type="model")
            artifact.add_dir(str(folder))
            self._run.log_artifact(artifact)

    def _log(self, values: Mapping[str, Any]) -> None:
        self._run.log(dict(values))
        write_atomically(_step_file(self._run), str(self._run.step))

    def _go_on(self) -> None:
        """Move to the step at which the run's last start ended, unless a server is further on."""
        if self._run is not None:
            with self._only_warning(), suppress(FileNotFoundError):
                self._run.log({}, step=int(_step_file(self._run).read_text()), commit=False)

    def _finish(self, exit_code: int) -> None:
        if self._run is not None:
            # What stopped the command, such as a pre-emption, has often stopped W&B as well.
            with suppress(Exception) if exit_code else self._only_warning():
                self._run.finish(exit_code=exit_code)

    @contextmanager
    def _only_warning(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._warned:
                log.warning("W&B failed (%s). The run goes on, and saves its results.", _why(error))
            self._warned = True


@contextmanager
def track(
    *,
    command: str,
    config: Mapping[str, Any],
    mode: str | None,
    project: str | None,
    group: str | None,
    name: str | None,
    folder: Path,
    run_id: str | None = None,
    private: bool = True,
) -> Iterator[Tracker]:
    """Open the command's run. W&B's own settings decide whatever is None here.

    A `run_id`, or the one that `wandb agent` puts in the environment, continues that run.
    W&B collects no output and no code of a `private` run.
    """
    mode = choose_mode(mode)
    defaults = _DEFAULTS | {"run_job_type": command, "root_dir": str(folder.absolute())}
    if os.environ.get("WANDB_RUN_ID"):
        defaults["resume"] = "allow"
    if "WANDB_SWEEP_ID" in os.environ:  # the agent has chosen these
        project = run_id = None
    options = {"config": flatten(config), "project": project, "group": group, "name": name}
    if run_id:
        options |= {"id": run_id, "resume": "allow"}
    with _opened(mode, defaults, _PRIVATE if private else {}, options) as run:
        tracker, exit_code = Tracker(run), 1
        try:
            tracker._go_on()
            yield tracker
            exit_code = 0
        finally:
            tracker._finish(exit_code)


def choose_mode(mode: str | None) -> str:
    """The mode asked for, else online only for a user who is logged in."""
    mode = asked_mode(mode)
    if mode is None:
        return "online" if _logged_in() else "offline"
    if mode in _ONLINE and not _logged_in():
        raise UserError("W&B cannot go online: run `wandb login`, or set wandb.mode=offline.")
    return mode


def asked_mode(mode: str | None) -> str | None:
    """`mode`, else WANDB_MODE, else what `wandb offline` or `wandb disabled` has stored."""
    mode = mode or os.environ.get("WANDB_MODE") or _stored_mode()
    mode = _OLDER_NAMES.get(mode or "", mode)
    if mode and mode not in (*MODES, *_ONLINE):
        raise UserError(f"wandb.mode (or W&B's own) is {mode!r}: use one of {', '.join(MODES)}.")
    return mode


def _stored_mode() -> str | None:
    """`online` is W&B's default, which `wandb enabled` also stores, so it asks for nothing."""
    try:
        with _session() as settings:
            # W&B reads its files once a process, and misses the one under WANDB_DIR, which is
            # where its commands write.
            files = configparser.ConfigParser(interpolation=None)
            files.read([settings.settings_system, settings.settings_workspace])
            modes = [files.get("default", "mode", fallback="online"), settings.mode]
    except Exception as error:
        # Their parser's message may quote a key.
        reason = "a syntax error" if isinstance(error, configparser.Error) else _why(error)
        log.warning("Could not read W&B's settings (%s), so the run stays offline.", reason)
        return "offline"
    return next((mode for mode in modes if mode != "online"), None)


def _logged_in() -> bool:
    try:
        with _session() as settings:
            if settings.api_key or settings.identity_token_file:
                return True
            logins = netrc.netrc(os.path.expanduser(os.environ.get("NETRC", "~/.netrc")))
            return urlsplit(settings.base_url).netloc in logins.hosts
    except FileNotFoundError:
        return False
    except Exception as error:
        # A netrc parser's message may quote a password.
        reason = "a syntax error" if isinstance(error, netrc.NetrcParseError) else _why(error)
        log.warning("Could not look for a W&B login (%s).", reason)
        return False


@contextmanager
def _opened(
    mode: str, defaults: dict[str, Any], forced: dict[str, Any], options: dict[str, Any]
) -> Iterator[Any]:
    """Yield the run, or None. What is online and fails to start is logged offline."""
    for attempt in [] if mode == "disabled" else dict.fromkeys([mode, "offline"]):
        with ExitStack() as stack:
            try:
                settings = stack.enter_context(_session())
                unset = {k: v for k, v in defaults.items() if k not in settings.model_fields_set}
                # On the session, they also hold for a WandbLogger in `trainer.logger`.
                stack.enter_context(_changed(settings, unset | forced | {"mode": attempt}))
                Path(settings.root_dir).mkdir(parents=True, exist_ok=True)
                run = _start(options)
            except Exception as error:
                log.warning(_NOT_ONLINE if attempt in _ONLINE else _NOT_STARTED, _why(error))
                continue
            if attempt in _ONLINE:
                log.info("W&B run: %s", run.url)
            yield run
            return
    with environment(WANDB_MODE="disabled"):  # else a WandbLogger would open a run of its own
        yield None


def _start(options: dict[str, Any]) -> Any:
    import wandb

    # A run that the calling program has open is left alone.
    run: Any = wandb.init(reinit="create_new", **options)
    # W&B tells its service of each import, so once that has died, importing a library would fail.
    with suppress(AttributeError):
        run._unregister_telemetry_import_hooks(run.id)
    return run


@contextmanager
def _session() -> Iterator[Any]:
    """Yield W&B's settings, from its files and variables. Reading them starts no service.

    W&B reads the environment once a session, and never restarts a service that has died. So the
    session ends here, unless the calling program began it and may have chosen its settings.
    """
    quiet = {name: os.environ.get(name, value) for name, value in _QUIET.items()}
    with environment(**quiet), ExitStack() as stack:
        from wandb.sdk.wandb_setup import singleton

        # On a full disk, each line of W&B's debug log would print a traceback.
        stack.callback(setattr, logging, "raiseExceptions", logging.raiseExceptions)
        logging.raiseExceptions = False
        if singleton().settings_if_loaded is None:
            stack.callback(_end_session)
        yield singleton().settings


def _end_session() -> None:
    import wandb

    try:
        with suppress(Exception):
            wandb.teardown()
    except SystemExit as stop:  # W&B exits with the status of a service that has crashed
        if stop.code == 128 + signal.SIGTERM:
            raise


@contextmanager
def _changed(settings: Any, values: dict[str, Any]) -> Iterator[None]:
    """Older releases of wandb lack some settings, which are left out."""
    before, were_set = dict(vars(settings)), set(settings.model_fields_set)
    try:
        for name, value in values.items():
            if name in before:
                setattr(settings, name, value)
        yield
    finally:
        vars(settings).update({name: before[name] for name in values if name in before})
        settings.model_fields_set.difference_update(values.keys() - were_set)


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    """Set variables, and put them back afterwards."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value


def _step_file(run: Any) -> Path:
    """Offline, W&B counts steps from 0 at each start. This file, beside the starts, goes on."""
    return Path(run.settings.wandb_dir, f"next-step-{run.id}")


def _defined(value: Any) -> bool:
    return value is not None and not (isinstance(value, float) and math.isnan(value))


def _why(error: Exception) -> str:
    """One line. A refused setting is named only on the second line of its error."""
    return textwrap.shorten(str(error), _LONGEST_REASON) or type(error).__name__
