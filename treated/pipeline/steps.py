"""Which values each stage gets: from a plan to models, guards, attacks and results."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from treated.attacks.registry import is_attack, resolve
from treated.data.attack_files import AttackRow
from treated.data.examples import Example, Splits
from treated.data.splits import sample
from treated.detectors.base import FitData, Proof
from treated.detectors.registry import detector_class
from treated.errors import UserError
from treated.evaluation.assembly import build_run
from treated.evaluation.attacks import ScoredAttack, check_proof
from treated.evaluation.results import Run
from treated.evaluation.scoring import attack_texts
from treated.guard.guard import required_proof
from treated.pipeline.defences import BACKGROUND_TEXTS, Contest, compares
from treated.pipeline.plan import (
    Plan,
    attack_spec,
    checked_attacks,
    goals_of,
    keeps_victim_on_cpu,
    usable_devices,
)
from treated.pipeline.plugins import Plugin
from treated.pipeline.provenance import provenance
from treated.pipeline.schema import Config
from treated.pipeline.stages.attack import (
    AttackTask,
    FinishedAttack,
    attack_stage,
    frozen_stage,
    imported_stage,
    read_imported,
)
from treated.pipeline.stages.cache import StageCache
from treated.pipeline.stages.guard import CachedGuard, detector_stage, scores_stage, threshold_stage
from treated.pipeline.stages.training import training_settings, training_stage
from treated.pipeline.stages.victim import Model, ready_made_victim, stored_model
from treated.pipeline.suite import GOAL, TUNING
from treated.report.run_folder import is_listed_seed
from treated.training.job import Point

_NOTHING_TO_COMPARE = "No imported attack is on a protected text, so no defences are compared."

log = logging.getLogger(__name__)


class Models(NamedTuple):
    victim: Model
    ensemble: Model | None  # STM's, if a detector needs it


def train(
    cache: StageCache, plan: Plan, log_curve: Callable[[Point], None] = lambda point: None
) -> Models:
    config, devices = plan.config, usable_devices(plan.config.device)
    if plan.ready_made:
        return Models(_deciding(ready_made_victim(cache, plan.ready_made, devices), plan), None)

    def trained(name: str, splits: Splits) -> Model:
        stm = name == "stm"
        stage = training_stage(
            cache,
            splits,
            *training_settings(config, stm=stm),
            stm=stm,
            trainer_options=config.trainer,
            accelerator=devices[0].partition(":")[0],
            on_point=lambda point: log_curve({f"{name}/{key}": point[key] for key in point}),
            log_folder=Path(config.out).expanduser() / "lightning" / name,
        )
        return stored_model(stage, devices, keeps_victim_on_cpu(config))

    splits = plan.splits
    if config.train.adversarial:
        undefended = _deciding(trained("undefended", splits), plan)
        splits = replace(splits, adversarial=_training_attacks(cache, plan, undefended))
    victim = _deciding(trained("victim", splits), plan)
    return Models(victim, trained("stm", splits) if "ensemble" in plan.needs else None)


def _deciding(victim: Model, plan: Plan) -> Model:
    victim = victim.deciding(plan.decision, _texts(plan.splits.validation))
    return victim.correcting() if plan.config.model.spelling else victim


def _training_attacks(cache: StageCache, plan: Plan, victim: Model) -> tuple[Example, ...]:
    """Adversarial training: attacks on a first model join the texts, with their true labels.

    The failed ones do too. Otherwise a disguise that fools it one way would become a class's mark.
    """
    config = plan.config
    (recipe,) = checked_attacks([config.train.adversarial])
    count = config.train.adversarial_examples
    examples = sample(_attackable(plan, plan.splits.train), count, config.seed)
    labels = {each.id: each.label for each in examples}
    rows = _attacked(cache, plan, recipe, examples, victim)
    rows = [row for row in rows if row.perturbed != row.original]
    if not rows:
        raise UserError(
            f"train.adversarial={recipe.name} changed none of {len(examples):,} texts, so there is "
            "nothing to train on. An attack skips the texts that the first model gets wrong."
        )
    log.info("%s attacked texts join the training texts.", f"{len(rows):,}")
    return tuple(Example(row.id, row.perturbed, labels[row.id]) for row in rows)


def build_guard(cache: StageCache, plan: Plan, models: Models, detector: Plugin) -> CachedGuard:
    """The detector is given only what its `needs` declare, so nothing else fits it again."""
    config, needs = plan.config, detector_class(detector.source).needs
    data = FitData(seed=config.seed, options=plan.options(detector))
    if "corpus" in needs:
        data = replace(
            data,
            corpus=_texts(plan.splits.train),
            corpus_labels=[example.label for example in plan.splits.train],
            validation=_texts(plan.held_out),
            protect=plan.protected,
            public=plan.splits.public,
        )
    if "lexicons" in needs:
        data = replace(data, lexicons=sorted(set(config.detect.lexicons or ())))
    if "proofreader" in needs:
        data = replace(data, proofreader=config.detect.proofreader or None)
    if "certify" in needs:
        data = replace(data, certify=config.detect.certify)
    if "shares" in needs:
        data = replace(data, shares=config.detect.shares, fpr=config.detect.fpr)
    if "attacks" in needs:
        pairs = _tuning_pairs(cache, plan, models.victim)
        data = replace(data, attacked=pairs, fpr=config.detect.fpr)
        if plan.protected:
            honest = _texts(plan.honest(plan.held_out))
            data = replace(data, validation=honest, protect=plan.protected)
    ensemble = models.ensemble if "ensemble" in needs else None
    fitted = detector_stage(cache, detector, models.victim, data, ensemble)
    honest, repeats = (
        _texts(plan.honest(plan.splits.calibration)),
        _texts(plan.honest(plan.splits.repeats)),
    )
    return threshold_stage(
        cache, fitted, models.victim, honest, repeats, config.detect.fpr, plan.protected
    )


def attack_tasks(cache: StageCache, plan: Plan, models: Models) -> Iterator[AttackTask]:
    """Every attack under every goal, unless frozen. An adaptive one faces each detector in turn."""
    config = plan.config
    examples = sample(_attackable(plan, plan.evaluated), config.attack.examples, plan.sample_seed)
    for attack in plan.attacks:
        background = _background(plan, attack)
        for goal in goals_of(config, attack.source):
            if plan.is_frozen(attack, goal):
                continue
            spec = attack_spec(config, attack, goal)
            task = AttackTask(attack, spec, examples, models.victim, background=background)
            if goal == "adaptive":
                for detector in plan.detectors:
                    yield replace(task, guard=build_guard(cache, plan, models, detector))
            else:
                yield task


def attack(
    cache: StageCache, plan: Plan, models: Models, shards: int = 1
) -> Iterator[FinishedAttack]:
    settings = plan.config.attack
    if settings.file:
        rows, notes = read_imported(settings, plan.splits.labels, quiet=True)
        yield imported_stage(cache, models.victim, settings.file, rows, notes)
        return
    for each in plan.attacks:
        if plan.suite and GOAL in settings.goals and plan.is_frozen(each, GOAL):
            yield frozen_stage(cache, plan.suite, each.name, plan.splits)
    for task in attack_tasks(cache, plan, models):
        yield attack_stage(cache, task, workers=settings.workers, shards=shards)


def contest(
    cache: StageCache, plan: Plan, models: Models, imported: FinishedAttack | None = None
) -> Contest:
    guard = build_guard(cache, plan, models, plan.guard)
    return Contest(cache, plan, models.victim, guard, imported)


def evaluate(
    cache: StageCache,
    plan: Plan,
    models: Models,
    attacks: Sequence[FinishedAttack],
    shards: int = 1,
) -> Run:
    victim, texts = models.victim, _texts(plan.evaluated)
    guards = {each.name: build_guard(cache, plan, models, each) for each in plan.detectors}
    clean = {
        name: scores_stage(cache, guard, victim, texts, f"{len(texts):,} clean texts")
        for name, guard in guards.items()
    }
    scored = []
    for each in attacks:
        rows, what = each.rows(), f"{each.name} ({each.goal})"
        originals, asked = [row.original for row in rows], attack_texts(rows)
        # A text is scored once, so a detector that draws random numbers gives it one verdict.
        known = set(texts)
        new = [text for text in dict.fromkeys([*originals, *asked]) if text not in known]
        places = {text: at for at, text in enumerate([*texts, *new])}
        scores, unattacked = {}, {}
        for name in [each.target] if each.target else guards:
            every = clean[name].followed_by(scores_stage(cache, guards[name], victim, new, what))
            scores[name] = every.part([places[text] for text in asked])
            unattacked[name] = every.part([places[text] for text in originals])
        substitutes = each.description["stand_ins"]
        made = ScoredAttack(each.name, each.goal, rows, scores, substitutes, unattacked)
        for name in scores:
            resources = each.description.get("resources", ())
            check_proof(made, name, resources, partial(_proof, guards[name], victim))
        scored.append(made)
    descriptions = {each.name: each.description for each in attacks}
    run = build_run(
        name=_run_name(plan.config),
        examples=plan.evaluated,
        clean=clean,
        attacks=scored,
        guard=plan.guard.name,
        unavailable=plan.unavailable,
        notes=[
            *plan.splits.reading,
            *plan.notes,
            *(note for made in attacks for note in made.description.get("notes", ())),
        ],
        provenance=provenance(plan, victim.digest, descriptions),
        seed=plan.config.seed,
        calibration_texts=len(plan.honest(plan.splits.calibration)),
    )
    if not compares(plan):
        return run
    defences = contest(cache, plan, models, attacks[0] if plan.config.attack.file else None)
    if not defences.examples:
        return replace(run, notes=[*run.notes, _NOTHING_TO_COMPARE])
    return replace(run, comparison=defences.comparison(shards))


def _run_name(config: Config) -> str:
    """Its folder's name. `seed-0` alone would not say what it is a seed of."""
    out = Path(config.out).expanduser().resolve()
    return f"{out.parent.name}/{out.name}" if is_listed_seed(out, config.seed) else out.name


def _proof(guard: CachedGuard, victim: Model) -> Proof:
    return required_proof(guard.load(victim.classifier).detector)


def _tuning_pairs(cache: StageCache, plan: Plan, victim: Model) -> list[tuple[str, str]]:
    """Successful attacks on validation texts, for the detectors that learn from attacks."""
    config = plan.config
    attackable = _attackable(plan, plan.held_out)
    if not (config.detect.tuning_examples and attackable):
        return []
    examples = sample(attackable, config.detect.tuning_examples, plan.sample_seed)
    if plan.suite and plan.has_frozen_tuning:
        ids, frozen = {each.id for each in examples}, plan.suite.rows(TUNING, plan.splits)
        rows = [row for row in frozen if row.id in ids]
    else:
        rows = _attacked(cache, plan, plan.tuning_attack, examples, victim)
    return [(row.original, row.perturbed) for row in rows if row.outcome == "success"]


def _attacked(
    cache: StageCache, plan: Plan, attack: Plugin, examples: Sequence[Example], victim: Model
) -> list[AttackRow]:
    """Free of the evaluated attacks' limits, so that changing those fits nothing again."""
    spec = attack_spec(plan.config, attack, "flip")
    spec = replace(spec, query_budget=None, time_limit=None, accelerate=True)
    # A borrowed text would put a user's rare words into many of these, and so into a bundle.
    background = _background(plan, attack) if plan.splits.public else []
    task = AttackTask(attack, spec, examples, victim, background=background)
    return attack_stage(cache, task, workers=plan.config.attack.workers).rows()


def _background(plan: Plan, attack: Plugin) -> list[Example]:
    """TextAttack's recipes borrow no text."""
    borrows = is_attack(resolve(attack.source))
    return sample(plan.splits.train, BACKGROUND_TEXTS, plan.config.seed) if borrows else []


def _attackable(plan: Plan, examples: Sequence[Example]) -> list[Example]:
    return [each for each in examples if not plan.protected or each.label in plan.protected]


def _texts(examples: Sequence[Example]) -> list[str]:
    return [example.text for example in examples]
