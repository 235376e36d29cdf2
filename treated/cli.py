"""The `treated` command. Each handler imports what it needs, so that `--help` is instant."""

import argparse
import os
import signal
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from treated import __version__
from treated.console import discard, say, showing_progress
from treated.errors import UserError
from treated.missing import needing

_CONFIG_COMMANDS = {
    "run": "train, attack and evaluate",
    "train": "train the victim with its references, and STM",
    "attack": "attack test texts, training first if need be",
    "eval": "score the detectors; write results, a report and a guard",
    "fetch": "download what a config needs",
    "submit": "do the same as `run`, as Slurm jobs",
}
Handler = Callable[[argparse.Namespace], int | None]  # it may return an exit status


def _with_config(arguments: argparse.Namespace) -> None:
    from treated.pipeline.config import SeedConfigs, load_config, load_runs

    in_a_sweep = "WANDB_SWEEP_ID" in os.environ
    loaded = (load_config if in_a_sweep else load_runs)(arguments.config, arguments.overrides)
    config = loaded.configs[0] if isinstance(loaded, SeedConfigs) else loaded
    if in_a_sweep:  # each of an agent's trials gets a folder of its own
        config.out = str(Path(config.out) / os.environ.get("WANDB_RUN_ID", ""))
    if arguments.command == "submit":
        from treated.launch.cluster import submit

        submit(loaded, dry_run=arguments.dry_run)
    elif arguments.command == "fetch":
        from treated.pipeline.fetch import fetch

        fetch(config)
    else:
        from treated.pipeline.runner import run_command
        from treated.pipeline.seeds import run_seeds
        from treated.training.child import run_once

        if isinstance(loaded, SeedConfigs):
            run_once(config.trainer, partial(run_seeds, arguments.command, loaded))
        else:
            run_once(config.trainer, partial(run_command, arguments.command, config))


def _detect(arguments: argparse.Namespace) -> None:
    from treated.guard.commands import detect

    detect(
        arguments.guard,
        arguments.file,
        text_column=arguments.text_column,
        header=arguments.header,
        device=arguments.device,
        detector=arguments.detector,
        classifier=arguments.classifier,
        allow_other_classifier=arguments.allow_other_classifier,
    )


def _calibrate(arguments: argparse.Namespace) -> None:
    from treated.guard.commands import calibrate

    calibrate(
        arguments.model,
        arguments.file,
        out=arguments.out,
        fpr=arguments.fpr,
        detector=arguments.detector,
        corpus=arguments.corpus,
        text_column=arguments.text_column,
        header=arguments.header,
        device=arguments.device,
        max_length=arguments.max_length,
        proofreader=arguments.proofreader,
        labels=arguments.labels and _labels(arguments.labels),
        label=arguments.label,
        protect=arguments.protect,
        label_column=arguments.label_column,
        decision_threshold=arguments.decision_threshold,
        lexicons=_names(arguments.lexicons),
        certify=_names(arguments.certify),
    )


def _export(arguments: argparse.Namespace) -> None:
    from treated.guard.export import export

    export(
        arguments.guard,
        arguments.out,
        texts=arguments.texts,
        int8=arguments.int8,
        text_column=arguments.text_column,
        header=arguments.header,
        classifier=arguments.classifier,
        detector=arguments.detector,
        allow_other_classifier=arguments.allow_other_classifier,
    )


def _serve(arguments: argparse.Namespace) -> None:
    from treated.serving.server import serve

    def given(*names: str) -> dict[str, object]:
        return {name: value for name in names if (value := getattr(arguments, name)) is not None}

    serve(
        arguments.guard,
        host=arguments.host,
        port=arguments.port,
        no_key=arguments.no_key,
        workers=arguments.workers,
        request_timeout=arguments.request_timeout,
        load_options=given("classifier", "detector", "device", "allow_other_classifier"),
        app_options=given(
            "hide_scores", "roles", "max_body_bytes", "max_requests", "guard_timeout"
        ),
    )


def _check(arguments: argparse.Namespace) -> int:
    from treated.evaluation.check import check
    from treated.evaluation.requirements import parse_requirement
    from treated.report.run_folder import read_figures, run_folders

    requirements = list(map(parse_requirement, arguments.require))
    runs = {folder: read_figures(folder) for folder in run_folders(arguments.folder)}
    passed = 0
    for folder, run in runs.items():
        outcomes = [check(run, requirement) for requirement in requirements]
        if len(runs) > 1:
            say(f"===== {folder.name} =====")
        for warning in run.warnings:
            print(f"Warning: {warning}", file=sys.stderr)
        met = sum(outcome.passed for outcome in outcomes)
        say("\n".join(line for outcome in outcomes for line in outcome.lines()))
        say(f"The guard, {run.guard}, meets {met} of {len(outcomes)} requirements.")
        passed += met == len(outcomes)
    if len(runs) > 1:
        say(f"\n{passed} of {len(runs)} seeds meet every requirement.")
    return 0 if passed == len(runs) else 1


def _report(arguments: argparse.Namespace) -> None:
    from treated.report.formats import report_on

    report_on(arguments.folders, arguments.out)
    say(f"Wrote {arguments.out}")


def _sweep(arguments: argparse.Namespace) -> None:
    from treated.launch.sweep import run_sweep

    run_sweep(arguments.sweep, arguments.overrides)


def _labels(names: list[str]) -> list[str | int]:
    """Several arguments, or one with commas."""
    from treated.data.labels import parse_label

    return list(map(parse_label, names if len(names) > 1 else names[0].split(",")))


def _names(arguments: list[str] | None) -> list[str] | None:
    if arguments is None:
        return None
    return [name for argument in arguments for name in argument.split(",") if name]


def _path(argument: str) -> Path:
    return Path(argument).expanduser()  # a shell leaves the ~ of --out=~/guard


def _positive(argument: str) -> int:
    if not argument.isdecimal() or int(argument) < 1:
        raise argparse.ArgumentTypeError(f"{argument!r} is not a whole number above 0")
    return int(argument)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="treated",
        description="Detect adversarial text: train, attack, benchmark and guard text classifiers.",
        epilog="Start with: treated run demo",
    )
    parser.add_argument("--version", action="version", version=f"treated {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add(name: str, summary: str, handler: Handler) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        command.set_defaults(handler=handler)
        return command

    def add_overrides(command: argparse.ArgumentParser) -> None:
        command.add_argument("overrides", nargs="*", default=[], metavar="key=value")

    def add_device(command: argparse.ArgumentParser) -> None:
        command.add_argument("--device", default="cpu", help="cpu (default), cuda or cuda:N")

    def add_input(command: argparse.ArgumentParser, what: str) -> None:
        command.add_argument("file", metavar="FILE", help=f"{what}; - is standard input")
        add_layout(command)
        add_device(command)

    def add_layout(command: argparse.ArgumentParser) -> None:
        command.add_argument("--text-column", metavar="COLUMN", help="its name, or position from 1")
        command.add_argument(
            "--no-header",
            dest="header",
            action="store_const",
            const=False,
            help="the first row is data",
        )

    def add_guard(command: argparse.ArgumentParser) -> None:
        flag = command.add_argument
        flag("guard", type=_path, metavar="GUARD_DIR")
        flag("--detector", metavar="module:Class", help="a bundle's custom detector")
        flag("--classifier", metavar="module:name", help="if the bundle holds none")
        flag("--allow-other-classifier", action="store_true", help="even if it answers differently")

    for name, summary in _CONFIG_COMMANDS.items():
        command = add(name, summary, _with_config)
        command.add_argument(
            "config", metavar="CONFIG", help="a YAML file, demo, or {imdb,sst2}-{cnn,lstm,roberta}"
        )
        add_overrides(command)
        if name == "submit":
            command.add_argument("--dry-run", action="store_true", help="only print the scripts")

    command = add("sweep", "run a W&B sweep file on this machine", _sweep)
    command.add_argument("sweep", metavar="SWEEP.yaml")
    add_overrides(command)

    command = add("detect", "print a JSON verdict for each row of a file", _detect)
    add_guard(command)
    add_input(command, "the texts")

    command = add("calibrate", "make a guard for your own classifier", _calibrate)
    command.add_argument(
        "model", metavar="MODEL", help="module:name, or a Hugging Face name or folder"
    )
    add_input(command, "clean texts")
    command.add_argument("--out", type=_path, required=True, metavar="DIR")
    command.add_argument("--fpr", type=float, default=0.1, help="false-positive rate (0.1)")
    command.add_argument("--detector", default="combined", help="its name (combined)")
    command.add_argument("--corpus", metavar="FILE", help="other clean texts, to fit on")
    command.add_argument(
        "--protect",
        action="append",
        metavar="LABEL",
        help="a label that attackers try to escape; repeat it for several",
    )
    command.add_argument(
        "--label-column", metavar="COLUMN", help="of true labels: its name, or position from 1"
    )
    command.add_argument(
        "--decision-threshold",
        type=float,
        metavar="P",
        help="the probability from which a text gets the protected label, or else the second",
    )
    add_names = partial(command.add_argument, nargs="*", action="extend")
    add_names("--lexicons", metavar="NAME", help="of wordnet, glove and counterfitted (wordnet)")
    add_names(
        "--certify",
        metavar="CHANGE",
        help="what proofs cover (wordnet; with --protect, insertion)",
    )
    command.add_argument("--proofreader", metavar="MODEL", help="a masked language model")
    command.add_argument("--max-length", type=int, metavar="N", help="tokens read")
    command.add_argument("--labels", nargs="+", metavar="NAME", help="names for its columns")
    command.add_argument("--label", metavar="NAME", help="the one to guard, of a multi-label model")

    command = add("export", "write a guard that runs without PyTorch", _export)
    add_guard(command)
    command.add_argument("--out", type=_path, required=True, metavar="DIR")
    command.add_argument("--texts", metavar="FILE", help="to compare the two guards on")
    add_layout(command)
    command.add_argument(
        "--int8",
        action="store_true",
        help="quantize transformers, and calibrate again on --texts, which must be clean and new",
    )

    command = add("serve", "answer HTTP requests with a guard's verdicts", _serve)
    add_guard(command)
    add_device(command)
    command.add_argument("--host", default="127.0.0.1", help="the address to bind (127.0.0.1)")
    command.add_argument("--port", type=int, default=8000, help="0 takes a free one (8000)")
    command.add_argument(
        "--no-key", action="store_true", help="listen beyond loopback without TREATED_API_KEY"
    )
    command.add_argument("--hide-scores", action="store_true", help="only labels and flags")
    command.add_argument(
        "--roles",
        nargs="+",
        action="extend",
        metavar="ROLE",
        help="whose messages to judge for LiteLLM, of system, user, assistant and tool (user tool)",
    )
    add_count = partial(command.add_argument, type=_positive, metavar="N")
    add_count("--workers", default=1, help="processes (1)")
    add_count("--max-body-bytes", help="larger bodies get 413 (4000000; from LiteLLM, 128000000)")
    add_count("--max-requests", help="waiting in a worker; more get 503 (256)")
    add_count("--request-timeout", default=10, help="seconds to send a request in (10)")
    add_count("--guard-timeout", help="seconds after which the classifier counts as hung (30)")

    command = add("check", "exit 1 if a run's guard misses a requirement", _check)
    command.add_argument("folder", type=_path, metavar="RUN_DIR")
    command.add_argument(
        "--require",
        nargs="+",
        action="extend",
        required=True,
        metavar="REQUIREMENT",
        help="such as 'f1>=0.9' or 'tpr_low[attack=pwws,goal=flip,class=spam]>=0.8'",
    )

    command = add(
        "report", "compare runs, and average their seeds: a page, or tables for a paper", _report
    )
    command.add_argument("folders", nargs="+", type=_path, metavar="DIR")
    command.add_argument(
        "--out",
        type=_path,
        default=Path("report.html"),
        metavar="FILE",
        help="ending in .html, .tex, .md or .csv (report.html)",
    )
    return parser


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = build_parser()
    # argparse stops collecting key=value at the first flag, and returns those after it here.
    arguments, rest = parser.parse_known_args(argv)
    if rest:
        if "overrides" not in arguments or any(item.startswith("-") for item in rest):
            parser.error(f"unrecognized arguments: {' '.join(rest)}")
        arguments.overrides = [*arguments.overrides, *rest]
    return arguments


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parse(argv)
    # As with `python -m`, module:Class may name a file in the working folder. It comes last, so
    # that such a file cannot shadow an installed package.
    sys.path.append(str(Path.cwd()))
    # Huge pages for PyTorch's large tensors: page faults otherwise take a third of a CPU step.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    try:
        with showing_progress(), needing(f"The command `treated {arguments.command}`"):
            return arguments.handler(arguments) or 0
    except BrokenPipeError:  # the reader of standard error, such as `head`, has left
        discard(sys.stdout)
        discard(sys.stderr)
        return 128 + signal.SIGPIPE
    except (UserError, OSError) as error:
        print(f"treated: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("treated: interrupted", file=sys.stderr)
        return 130
