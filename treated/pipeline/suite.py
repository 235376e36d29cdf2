"""A frozen benchmark: a victim, splits and attacked texts that are the same for everyone.

It holds no text. An attacked text is the digest of a public row, and edits to that row.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from rapidfuzz.distance import Levenshtein

from treated.classifiers.base import Classifier
from treated.data.attack_files import AttackRow
from treated.data.catalogue import DEFAULT_LEXICONS
from treated.data.examples import Example, Splits
from treated.data.splits import sample
from treated.errors import UserError
from treated.guard.inputs import protected_classes
from treated.hashing import json_digest, text_digest
from treated.nested import flatten
from treated.pipeline.config import shipped_folder
from treated.pipeline.schema import Config, DetectConfig
from treated.store import write_atomically
from treated.text import Edit, apply_edits

FORMAT_VERSION = 1
MANIFEST, VICTIM, TUNING = "suite.json", "victim", "tuning"
GOAL, SEED = "flip", 0  # of the frozen attacks; of the splits and samples
_PARTS = ("train", "validation", "calibration", "test")
_KEY_LENGTH = 16
_LEAVE = "suite=null runs this config without the frozen suite."


@dataclass(frozen=True)
class Suite:
    """
    Attributes:
        version: It rises when anything here changes. Results of two versions do not compare.
        settings: The keys that shape the victim and the data, where they are not the defaults.
        weights: The digest of the victim's.
        splits: The digest of each.
        attacks: The description of each recipe that is frozen.
        tuning_recipe: The one whose attacks on validation texts are frozen too.
        fpr: The rate that a leaderboard's thresholds are set to.
    """

    folder: Path
    name: str
    version: int
    settings: dict[str, Any]
    weights: str
    splits: dict[str, str]
    attacks: dict[str, dict[str, Any]]
    tuning_recipe: str
    fpr: float

    @classmethod
    def open(cls, name: str) -> Self:
        """A shipped one, or a folder that `freeze` wrote."""
        shipped = shipped_folder() / "suites"
        names = sorted(path.parent.name for path in shipped.glob(f"*/{MANIFEST}"))
        short = name.removeprefix("suite-")
        folder = shipped / short if short in names else Path(name).expanduser()
        if not (folder / MANIFEST).is_file():
            raise UserError(f"The suite '{name}' is neither a folder nor one of {names}.")
        stored = json.loads((folder / MANIFEST).read_bytes())
        if stored.pop("format") > FORMAT_VERSION:
            raise UserError(f"The suite in {folder} is of a newer format: upgrade treated.")
        return cls(folder, **stored)

    @property
    def victim(self) -> Path | None:
        """None if it is a public model, which the config names."""
        return self.folder / VICTIM if (self.folder / VICTIM).is_dir() else None

    def check_settings(self, config: Config) -> None:
        own = _settings(config)
        if changed := [
            key for key in own | self.settings if own.get(key) != self.settings.get(key)
        ]:
            fixed = self.settings.get(changed[0], "its default")
            raise UserError(
                f"{self.name} fixes {changed[0]} at {fixed}. Start from a copy of its config. "
                + _LEAVE
            )

    def check(self, victim: Classifier, splits: Splits) -> None:
        if (found := weights_digest(victim)) != self.weights:
            raise UserError(
                f"This is not the victim of {self.name}: its weights have the SHA-256 "
                f"{found[:12]}, not {self.weights[:12]}. {_LEAVE}"
            )
        for part, digest in _split_digests(splits).items():
            if digest != self.splits[part]:
                raise UserError(
                    f"The {part} texts of {splits.name} here are not those that {self.name} was "
                    f"made from. Is your copy of the data set complete and unchanged? {_LEAVE}"
                )

    def frozen(self, config: Config, recipe: str, goal: str) -> bool:
        return config.eval.split == "test" and goal == GOAL and recipe in self.attacks

    def rows(self, name: str, splits: Splits) -> list[AttackRow]:
        """Those of a recipe, on test texts, or those of `TUNING`, on validation texts."""
        examples = splits.validation if name == TUNING else splits.test
        by_key = defaultdict[str, list[Example]](list)  # a data set may hold a text twice
        protected = protected_classes(self.settings.get("protect", []), splits.labels)
        for each in sample(examples, None, SEED):
            if not protected or each.label in protected:  # no other was attacked
                by_key[_key(each.text)].append(each)
        return [_thawed(row, by_key[row["text"]].pop(0), splits) for row in self.stored(name)]

    def stored(self, name: str) -> list[dict[str, Any]]:
        return list(map(json.loads, (self.folder / f"{name}.jsonl").read_bytes().splitlines()))

    def record(self, config: Config) -> dict[str, Any]:
        """For a run's provenance. `unranked` says why its figures belong on no leaderboard."""
        faults = {
            "eval.split is not test": config.eval.split != "test",
            f"detect.fpr is not {self.fpr:g}": config.detect.fpr != self.fpr,
            "attack.recipes are not the suite's": {*config.attack.recipes} != {*self.attacks},
            f"attack.goals must be {GOAL}, with or without adaptive": (
                {*config.attack.goals} - {"adaptive"} != {GOAL}
            ),
            "detect.tuning_recipe and detect.tuning_examples are not the suite's": (
                config.detect.tuning_recipe != self.tuning_recipe
                or config.detect.tuning_examples < len(self.stored(TUNING))
            ),
        }
        # These change a detector, and its row's name would not show it.
        usual = DetectConfig(lexicons=list(DEFAULT_LEXICONS))
        for name in ("lexicons", "proofreader", "certify", "shares"):
            own = getattr(config.detect, name)
            faults[f"detect.{name} is set"] = own not in (None, getattr(usual, name))
        unranked = [fault for fault, holds in faults.items() if holds]
        return {"name": self.name, "version": self.version, "unranked": unranked}


def freeze(
    folder: Path,
    version: int,
    config: Config,
    victim: Classifier,
    splits: Splits,
    attacks: Mapping[str, tuple[Sequence[AttackRow], dict[str, Any]]],
    tuning: Sequence[AttackRow],
) -> None:
    """`attacks` has each recipe's rows and description. `config` has the seed `SEED`."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in ({name: own[0] for name, own in attacks.items()} | {TUNING: tuning}).items():
        write_atomically(folder / f"{name}.jsonl", "".join(map(_frozen, rows)))
    suite = Suite(
        folder=folder,
        name=f"suite-{folder.name}",
        version=version,
        settings=_settings(config),
        weights=weights_digest(victim),
        splits=_split_digests(splits),
        attacks={name: own[1] for name, own in attacks.items()},
        tuning_recipe=config.detect.tuning_recipe,
        fpr=config.detect.fpr,
    )
    stored = {"format": FORMAT_VERSION} | asdict(suite)
    del stored["folder"]
    write_atomically(folder / MANIFEST, json.dumps(stored, indent=1) + "\n")


def weights_digest(victim: Classifier) -> str:
    """Of the numbers themselves, so that it holds for any copy and file format."""
    network = getattr(victim.raw, "network", None) or getattr(victim.raw, "model", None)
    if not hasattr(network, "named_parameters"):
        raise UserError(f"A suite's victim is checked by its weights, so no function is. {_LEAVE}")
    digest = hashlib.sha256()
    for name, weight in sorted(network.named_parameters()):  # type: ignore[union-attr]
        digest.update(name.encode())
        digest.update(weight.detach().cpu().contiguous().numpy())
    return digest.hexdigest()


def _settings(config: Config) -> dict[str, Any]:
    """Without the victim's name: a copy in any folder will do."""
    own, usual = flatten(asdict(config)), flatten(asdict(Config()))
    fixed = ("data.", "model.", "train.", "protect", "attack.file")
    return {
        key: value
        for key, value in own.items()
        if key.startswith(fixed) and key != "model.victim" and value != usual[key]
    }


def _split_digests(splits: Splits) -> dict[str, str]:
    """Without ids, which follow the order of a file's rows."""
    return {
        part: json_digest(sorted((each.text, each.label) for each in getattr(splits, part)))
        for part in _PARTS
    }


def _key(text: str) -> str:
    return text_digest(text)[:_KEY_LENGTH]


def _frozen(row: AttackRow) -> str:
    perturbed = row.perturbed if row.outcome == "success" else row.original
    edits = [
        (step.src_start, step.src_end, perturbed[step.dest_start : step.dest_end])
        for step in Levenshtein.opcodes(row.original, perturbed)
        if step.tag != "equal"
    ]
    stored = {"text": _key(row.original), "outcome": row.outcome, "queries": row.queries}
    return json.dumps(stored | {"edits": edits}, separators=(",", ":")) + "\n"


def _thawed(stored: dict[str, Any], example: Example, splits: Splits) -> AttackRow:
    perturbed = apply_edits(example.text, [Edit(*edit) for edit in stored["edits"]])
    label, outcome, queries = splits.labels[example.label], stored["outcome"], stored["queries"]
    return AttackRow(example.id, label, example.text, perturbed, outcome, queries, seconds=0.0)
