"""`seed=0,1,2`: a run for each seed, in a folder of its own, and their summary."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from treated.console import say
from treated.errors import UserError
from treated.pipeline import preflight
from treated.pipeline.config import SeedConfigs, to_yaml
from treated.pipeline.out_folder import REPORT, OutFolder
from treated.pipeline.plan import Given, make_plan, settled
from treated.pipeline.provenance import source_commit
from treated.pipeline.runner import run_command
from treated.pipeline.schema import Config
from treated.report.formats import render
from treated.report.groups import group_runs, spread
from treated.report.run_folder import CONFIG, MANIFEST, SEEDS, run_folders, seeds_manifest
from treated.report.seeds import read_seeds
from treated.report.terminal import format_means

SUMMARY_FILES = ("summary.csv", "summary.md", "summary.tex", REPORT)

log = logging.getLogger(__name__)


def run_seeds(command: str, seeds: SeedConfigs, given: Given | None = None) -> None:
    """Finished stages are cached, so the same command goes on from the seed that was stopped."""
    source_commit()
    seeds = settled_seeds(seeds)
    prepare(seeds, command, given)
    metrics = []
    for number, config in enumerate(seeds.configs, 1):
        say(f"\n===== Seed {config.seed} ({number} of {len(seeds.configs)}) =====")
        metrics.append(run_command(command, config, given, run_id=seed_run_id(config)))
    say(f"\n===== Over {len(metrics)} seed{'s' * (len(metrics) > 1)} =====")
    if command in ("eval", "run"):
        write_summary(seeds.out)
        print_summary(seeds.out)
    else:
        _print_rates(metrics)


def settled_seeds(seeds: SeedConfigs) -> SeedConfigs:
    """Settled together, so that one seed's download cannot change the next one's `auto`.

    A name for the W&B runs gets each one's seed.
    """
    configs = list(map(settled, seeds.configs))
    named_apart = len({config.wandb.name for config in configs}) > 1  # by `${seed}`
    for config in configs:
        if config.wandb.name and not named_apart:
            config.wandb.name += f"-seed-{config.seed}"
    return replace(seeds, configs=configs)


def seed_run_id(config: Config) -> str | None:
    """W&B would merge all the seeds into the one run that WANDB_RUN_ID names."""
    given = os.environ.get("WANDB_RUN_ID")
    return f"{given}-seed-{config.seed}" if given else None


def prepare(seeds: SeedConfigs, command: str, given: Given | None = None) -> None:
    """Refuse whatever any seed would refuse, then claim the folders.

    Every config is written now, which moves results of other settings aside. So a run that is
    stopped halfway never leaves old seeds among new ones.
    """
    out = OutFolder(seeds.out)
    if out.holds(CONFIG) or out.holds(MANIFEST):
        raise UserError(
            f"{seeds.out} holds a run of a single seed. Name another `out` for a list of seeds: "
            "finished stages are cached, so none is repeated."
        )
    out.check([SEEDS, *(SUMMARY_FILES if command in ("eval", "run") else ())])
    checked = []
    for config in seeds.configs:
        preflight.check_settings(config, given)
        plan = make_plan(config, given)
        checked.append((preflight.check(plan, command), to_yaml(plan.config)))
    for folder, text in checked:
        folder.write_config(text)
    if command in ("train", "attack") and _is_finished(seeds.out):
        return  # they make no results, so the summary and its list of seeds still hold
    manifest = seeds_manifest([config.seed for config in seeds.configs])
    if out.differs(SEEDS, manifest) or not all(folder.holds(MANIFEST) for folder, _ in checked):
        out.set_aside(filter(out.holds, SUMMARY_FILES), "The earlier summary's files")
    out.write(SEEDS, manifest)
    listed = {folder.path.name for folder, _ in checked}
    if others := sorted({path.parent.name for path in out.path.glob(f"seed-*/{CONFIG}")} - listed):
        log.info("Not listed in `seed`, and so left out of the summary: %s.", ", ".join(others))


def _is_finished(path: Path) -> bool:
    return all((folder / MANIFEST).is_file() for folder in run_folders(path))


def write_summary(path: Path) -> None:
    runs, out = read_seeds(path).runs, OutFolder(path)
    for name in SUMMARY_FILES:
        out.write(name, render(runs, path / name, path.resolve().name))


def print_summary(path: Path) -> None:
    say(f"{format_means(group_runs(read_seeds(path).runs))}\n")
    say(f"{', '.join(SUMMARY_FILES)} and each seed's folder are in {path}")


def _print_rates(metrics: Sequence[dict[str, float]]) -> None:
    """All that `train` and `attack` measure: the victim's accuracy, and the attacks' success."""
    for name in dict.fromkeys(name for own in metrics for name in own):
        if found := spread(own.get(name) for own in metrics):
            deviation = "" if found.sd is None else f" ± {100 * found.sd:.1f}"
            say(f"{name}: {100 * found.mean:.1f}{deviation}% (n={found.n})")
