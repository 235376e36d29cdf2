"""The frozen suites: measure their leaderboards, add a row, or freeze a new version."""

import json
import re
import sys
from dataclasses import replace
from pathlib import Path

from experiments.documents import update_document
from experiments.jobs import RESULTS, ROOT, Job, argument_parser, keep, run_jobs
from experiments.tables.cells import CHEAP_MLMD
from experiments.tables.suite import DETECTORS
from treated.classifiers.base import Storable
from treated.console import showing_progress
from treated.data.splits import sample
from treated.errors import UserError
from treated.pipeline import steps
from treated.pipeline.config import load_config, shipped_folder
from treated.pipeline.plan import Given, attack_spec, make_plan
from treated.pipeline.schema import Config
from treated.pipeline.stages.attack import AttackTask, attack_stage
from treated.pipeline.stages.cache import StageCache
from treated.pipeline.suite import GOAL, MANIFEST, SEED, VICTIM, freeze
from treated.report.leaderboard import entry_name
from treated.report.run_folder import read_run

_ONE_CANDIDATE = "detect.methods=mlmd detect.options.mlmd.candidates=1"


def jobs() -> list[Job]:
    """The full mlmd takes hours on toxic-bert. sst2 has both, to show what the cheap one loses."""
    return [
        Job(f"suite/{name}/{detector}", f"suite-{name}", f"detect.methods={detector}")
        for name, detectors in DETECTORS.items()
        for detector in detectors
        if (name, detector) != ("offensive", "mlmd")
    ] + [
        Job(f"suite/{name}/{CHEAP_MLMD}", f"suite-{name}", _ONE_CANDIDATE)
        for name in ("sst2", "offensive")
    ]


def add(out: Path) -> None:
    try:
        run = read_run(out)
    except UserError as error:
        sys.exit(str(error))
    if not (suite := run.provenance.get("suite")) or suite["unranked"]:
        sys.exit(f"{out} is not a run that a leaderboard ranks: see the end of its output.")
    if len(names := set(map(entry_name, run.rows))) > 1:
        sys.exit(f"{out} has {len(names)} detectors. Give each a run of its own.")
    folder = re.sub(r"[^\w.]+", "-", names.pop())
    kept = RESULTS / "suite" / suite["name"].removeprefix("suite-") / folder
    print(f"{'Replacing' if kept.exists() else 'Adding'} {kept}")
    keep(out, kept)


def make_suite(config: Config, folder: Path) -> None:
    """A victim that is in the folder already stays."""
    config, cache, given = replace(config, suite=None, seed=SEED), StageCache(), Given()
    if not config.model.victim:
        if not (folder / VICTIM).exists():
            trained = steps.train(cache, make_plan(config)).victim.classifier
            assert isinstance(trained, Storable)
            trained.save(folder / VICTIM)
        given = Given(victim=str(folder / VICTIM))
    plan = make_plan(config, given)
    models = steps.train(cache, plan)
    made = steps.attack(cache, plan, models)
    attacks = {each.name: (each.rows(), each.description) for each in made}
    validation = [e for e in plan.held_out if not plan.protected or e.label in plan.protected]
    task = AttackTask(
        plan.tuning_attack,
        attack_spec(plan.config, plan.tuning_attack, GOAL),
        sample(validation, config.detect.tuning_examples, SEED),
        models.victim,
    )
    tuning = attack_stage(cache, task, workers=config.attack.workers).rows()
    earlier = json.loads((folder / MANIFEST).read_text()) if (folder / MANIFEST).exists() else {}
    version = earlier.get("version", 0) + 1
    freeze(folder, version, plan.config, models.victim.classifier, plan.splits, attacks, tuning)


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--add", type=Path, metavar="RUN_DIR", help="keep this run's rows")
    parser.add_argument("--freeze", choices=DETECTORS, help="attack again, as the next version")
    arguments = parser.parse_args()
    if name := arguments.freeze:
        with showing_progress():
            config = load_config(f"suite-{name}", arguments.overrides)
            make_suite(config, shipped_folder() / "suites" / name)
        return 0
    if arguments.add:
        add(arguments.add)
    succeeded = arguments.add or run_jobs(jobs(), arguments)
    update_document(ROOT / "docs" / "suite.md")
    return int(not succeeded)


if __name__ == "__main__":
    sys.exit(main())
