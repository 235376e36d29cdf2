"""Measure the attacks. Results are merged into --out, and what it holds is not run again.

compare   each faster way to run a recipe against TextAttack's own classes; resumes by text
workers   two worker processes against one
volume    wall time and peak memory of a long run, start-up included
strength  success, queries and edits with and without scores; the default victim is TF-IDF
encoder   MiniLM's angles for synonyms and for random words, from which its thresholds are set
"""

import argparse
import json
import math
import os
import random
import sys
import tempfile
import threading
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
import psutil
import torch
from rapidfuzz.distance import Levenshtein

from experiments import attack_timings
from experiments.evasion_victims import tfidf
from treated.attacks.attacker import Attacker
from treated.attacks.loop import run_attack
from treated.attacks.recipe_parts import RECIPES
from treated.attacks.spec import VERSION, AttackSpec, describe
from treated.classifiers.base import Classifier
from treated.classifiers.function import FunctionClassifier
from treated.classifiers.loading import load_classifier
from treated.classifiers.sources import open_classifier
from treated.data import lexicons
from treated.data.attack_files import AttackRow
from treated.data.datasets import load_splits
from treated.data.examples import Example
from treated.data.splits import sample
from treated.errors import UserError
from treated.pipeline.provenance import hardware, source_commit
from treated.store import write_atomically

Result = dict[str, Any]
Sample = tuple[float, int, float]


def attack(
    arguments: Namespace, spec: AttackSpec, examples: list[Example], path: Path, workers: int = 1
) -> list[AttackRow]:
    load_victim = partial(load_classifier, arguments.victim)
    return run_attack(spec, examples, path, load_victim=load_victim, workers=workers)


def compare(
    arguments: Namespace, recipe: str, examples: list[Example], spare: Example, folder: Path
) -> Result:
    specs = attack_timings.sides(recipe, arguments.goal)
    specs = {side: specs[side] for side in specs if side in ("stock", *(arguments.sides or specs))}
    name = "-".join([arguments.data, arguments.victim.name, recipe, arguments.goal])
    timings = attack_timings.time_sides(
        specs, partial(victim_alone, arguments), examples, spare, arguments.work / f"{name}.jsonl"
    )
    return {
        "sides": {
            side: attack_timings.summary(spec, timings[side], timings["stock"])
            for side, spec in specs.items()
        }
    }


def victim_alone(arguments: Namespace) -> Classifier:
    """As a run attacks it."""
    return load_classifier(arguments.victim).without_references()


def watched(
    arguments: Namespace, recipe: str, examples: list[Example], path: Path, workers: int
) -> tuple[list[AttackRow], float, list[Sample]]:
    """Run an attack while sampling (time, rows on disk, memory of all its processes)."""
    samples: list[Sample] = []
    done, process = threading.Event(), psutil.Process()

    def watch() -> None:
        rows = position = 0
        while True:
            if path.exists():
                with path.open("rb") as file:
                    file.seek(position)
                    rows, position = rows + file.read().count(b"\n"), file.tell()
            memory = sum(map(resident_bytes, [process, *process.children()]))
            samples.append((time.perf_counter() - started, min(rows, len(examples)), memory / 1e9))
            if done.wait(0.25):
                return

    started = time.perf_counter()
    with ThreadPoolExecutor(1) as pool:
        watcher = pool.submit(watch)
        try:
            rows = attack(arguments, AttackSpec(recipe, arguments.goal), examples, path, workers)
        finally:
            seconds = time.perf_counter() - started
            done.set()
        watcher.result()
    return rows, seconds, samples


def resident_bytes(process: psutil.Process) -> int:
    try:
        return process.memory_info().rss
    except psutil.NoSuchProcess:
        return 0


def workers(
    arguments: Namespace, recipe: str, examples: list[Example], spare: Example, folder: Path
) -> Result:
    result, outputs = {}, []
    for count, name in ((1, "one"), (2, "two")):
        rows, seconds, samples = watched(arguments, recipe, examples, folder / name, count)
        start, first_rows, _ = next((s for s in samples if s[1]), samples[-1])
        result[f"{name}_seconds"] = seconds
        result[f"{name}_texts_per_second"] = (len(rows) - first_rows) / (seconds - start)
        outputs.append([(row.perturbed, row.outcome, row.queries) for row in rows])
    if not result["one_texts_per_second"]:
        raise UserError("The run was too short to time: ask for more --texts.")
    return result | {
        "ratio": result["two_texts_per_second"] / result["one_texts_per_second"],
        "ratio_with_start_up": result["one_seconds"] / result["two_seconds"],
        "identical_rows": mean(a == b for a, b in zip(*outputs, strict=True)),
    }


def volume(
    arguments: Namespace, recipe: str, examples: list[Example], spare: Example, folder: Path
) -> Result:
    rows, seconds, samples = watched(
        arguments, recipe, examples, folder / "rows", arguments.workers
    )

    def peak(share: float) -> float:
        return max(memory for _, count, memory in samples if count <= share * len(rows))

    return {
        "workers": arguments.workers,
        "seconds": seconds,
        "outcomes": Counter(row.outcome for row in rows),
        "peak_gb_by_quarter": [peak(quarter / 4) for quarter in (1, 2, 3, 4)],
        "peak_gb": peak(1),
    }


def strength(
    arguments: Namespace, recipe: str, examples: list[Example], spare: Example, folder: Path
) -> Result:
    splits = load_splits(name=arguments.data, seed=0)
    if arguments.victim:
        scored = open_classifier(str(arguments.victim), labels=splits.labels)
    else:
        scored = FunctionClassifier(tfidf(splits).predict_proba, splits.labels)
    one_hot = np.eye(len(splits.labels))
    labelled = FunctionClassifier(lambda texts: one_hot[scored(texts).argmax(1)], splits.labels)
    victims, sides = {"scores": scored, "labels": labelled}, {}
    for side in arguments.sides or victims:
        attacker = Attacker(AttackSpec(recipe, arguments.goal), victims[side])
        rows = [row for row in map(attacker, examples) if row.outcome != "skipped"]
        pairs = [(row.original, row.perturbed) for row in rows if row.outcome == "success"]
        sides[side] = {
            "attacked": len(rows),
            "success": len(pairs) / len(rows),
            "queries_per_text": mean(row.queries for row in rows),
            "word_edits": np.mean([Levenshtein.distance(a.split(), b.split()) for a, b in pairs]),
            "character_edits": np.mean([Levenshtein.distance(a, b) for a, b in pairs]),
        }
    return {"sides": sides}


def encoder(examples: list[Example]) -> Result:
    """Swap one word of a 15-word window for a synonym that both lexicons give, or for any word."""
    from treated.attacks.textattack.lazy_text import attacked_text
    from treated.attacks.textattack.sentence_encoder import ANGLE_SCALE, MiniLM

    rng, table = random.Random(0), lexicons.neighbour_table("counterfitted")
    vocabulary, stop_words, windows = list(table), lexicons.stop_words("nltk"), []
    for text in (attacked_text(example.text) for example in examples):
        swaps = [
            (index, other)
            for index, word in enumerate(text.words)
            for other in table.get(word, ())
            if word not in stop_words and other in lexicons.wordnet_synonyms(word)
        ]
        if swaps and text.num_words >= 15:
            index, synonym = rng.choice(swaps)
            others = [
                text.replace_word_at_index(index, w) for w in (synonym, rng.choice(vocabulary))
            ]
            windows += [each.text_window_around_index(index, 15) for each in (text, *others)]
    vectors = MiniLM("cpu")(windows).reshape(len(windows) // 3, 3, -1)
    vectors /= np.linalg.norm(vectors, axis=-1, keepdims=True)
    angles = np.arccos(np.clip(np.einsum("nd,nkd->kn", vectors[:, 0], vectors[:, 1:]), -1, 1))
    published = (1 - 0.840845057) * math.pi  # TextFooler's widest angle
    resamples = np.random.default_rng(0).choice(angles[0], (1000, len(vectors)))
    scales = np.quantile(resamples, 0.95, axis=1) / published
    return {
        "windows": len(vectors),
        "scale_that_keeps_95": float(np.quantile(angles[0], 0.95)) / published,
        "scale_interval": np.quantile(scales, [0.025, 0.975]).tolist(),
        "kept": [
            {
                "scale": scale,
                "synonyms": float(np.mean(angles[0] <= scale * published)),
                "random_words": float(np.mean(angles[1] <= scale * published)),
            }
            for scale in (1.0, ANGLE_SCALE)
        ],
    }


MODES = {"compare": compare, "workers": workers, "volume": volume, "strength": strength}


def parse_arguments() -> Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--mode", choices=[*MODES, "encoder"], default="compare")
    parser.add_argument("--victim", type=Path, help="a classifier's folder, or for strength a name")
    parser.add_argument("--data", choices=["imdb", "sst2", "imdb-demo"], required=True)
    parser.add_argument("--recipes", nargs="+", help="default: all for compare, else pwws")
    parser.add_argument("--goal", choices=["flip", "confident"], default="flip")
    parser.add_argument("--texts", type=int, required=True)
    parser.add_argument("--split", choices=["validation", "test"], default="validation")
    parser.add_argument("--workers", type=int, default=2, help="for volume")
    parser.add_argument("--sides", nargs="+", help="for strength, or beside stock; default: all")
    parser.add_argument("--work", type=Path, default=Path("runs/bench"), help="for compare")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    if arguments.victim is None and arguments.mode not in ("encoder", "strength"):
        parser.error("--victim is needed")
    return arguments


def measure(arguments: Namespace, recipe: str, examples: list[Example], spare: Example) -> Result:
    if arguments.mode == "encoder":
        return encoder(examples)
    stand_ins = describe(AttackSpec(recipe))["stand_ins"]
    with tempfile.TemporaryDirectory() as folder:
        result = MODES[arguments.mode](arguments, recipe, examples, spare, Path(folder))
    return result | {"stand_ins": stand_ins}


def main() -> None:
    arguments = parse_arguments()
    torch.set_num_threads(1)
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    splits = load_splits(name=arguments.data, seed=0)
    drawn: Iterable[Example] = sample(getattr(splits, arguments.split), None, seed=0)
    if arguments.mode == "compare":  # the others would be skipped, and time nothing
        victim = victim_alone(arguments)
        drawn = (each for each in drawn if victim([each.text]).argmax() == each.label)
    examples = list(islice(drawn, arguments.texts))
    spare = min(sample(splits.train, 20, seed=0), key=lambda example: len(example.text))
    settings = {
        "victim": arguments.victim and arguments.victim.name,
        "goal": arguments.goal,
        "split": arguments.split,
        "texts": len(examples),
        "sides": arguments.sides,
        "version": VERSION,
    }
    for recipe in arguments.recipes or (RECIPES if arguments.mode == "compare" else ["pwws"]):
        key = "/".join([arguments.mode, arguments.data] + [recipe] * (arguments.mode in MODES))
        result = read_results(arguments.out).get(key, {})
        if result.get("settings") != settings:
            measured = measure(arguments, recipe, examples, spare)
            where = {"commit": source_commit(), "hardware": hardware()}
            result = {"settings": settings, **where, **measured}
            merged = read_results(arguments.out) | {key: result}
            write_atomically(arguments.out, json.dumps(merged, indent=1) + "\n")
        for side, values in result.get("sides", {"": result}).items():
            figures = [f"{k} {v:.4g}" for k, v in values.items() if isinstance(v, int | float)]
            print(f"{key} {side}".strip() + f": {', '.join(figures)}", flush=True)


def read_results(path: Path) -> Result:
    return json.loads(path.read_text()) if path.exists() else {}


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
