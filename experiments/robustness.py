"""The jobs of docs/results.md: the default guard and the baselines, under every attack."""

from collections.abc import Iterator

from experiments.jobs import RUNS, Job
from experiments.tables.cells import SEEDS, WORD_MODELS
from experiments.tables.mlmd import MLMD_TEXTS
from treated.detectors.registry import NAMES

_TESTED = "data.test_size=2500"
_GRID_DETECTORS = ",".join(name for name in NAMES if name != "mlmd")  # it has smaller jobs
_DISTILBERT = "model.victim=distilbert/distilbert-base-uncased-finetuned-sst-2-english"
# The texts sampled for each recipe and goal, sized for two cores.
_TEXTS = {
    "imdb-cnn": {
        ("pwws", "flip"): 1000,
        ("pwws", "confident"): 400,
        ("deepwordbug", "flip"): 800,
        ("deepwordbug", "confident"): 400,
        ("genetic", "flip"): 100,
        ("textfooler", "flip"): 200,
        ("textbugger", "flip"): 150,
        ("bae", "flip"): 150,
    },
    "sst2-lstm": {
        ("pwws", "flip"): 872,
        ("pwws", "confident"): 872,
        ("deepwordbug", "flip"): 872,
        ("deepwordbug", "confident"): 872,
        ("genetic", "flip"): 200,
        ("textfooler", "flip"): 400,
        ("textbugger", "flip"): 400,
        ("bae", "flip"): 872,
        ("bae", "confident"): 250,
    },
}
# The attacker's table is withheld from every detector, and from the attack that tunes some.
_WITHOUT_TABLE = {
    "pwws": "detect.lexicons=glove,counterfitted detect.tuning_recipe=textfooler",
    "textfooler": "detect.lexicons=wordnet,glove",
}


def _attack(recipes: str, goals: str, texts: int) -> str:
    chosen = f"attack.recipes={recipes} attack.goals={goals} attack.examples={texts}"
    return f"{chosen} attack.lazy_constraints=true"


def _headline(config: str) -> Iterator[Job]:
    attack = _attack("pwws", "flip,confident", _TEXTS[config]["pwws", "confident"])
    for seed in SEEDS:
        settings = f"{attack} {_TESTED} detect.methods=treated,fgws,rde,combined seed={seed}"
        yield Job(f"headline/{config}/{seed}", config, settings)


def _grid(config: str) -> Iterator[Job]:
    for (recipe, goal), texts in _TEXTS[config].items():
        settings = f"{_attack(recipe, goal, texts)} {_TESTED} detect.methods={_GRID_DETECTORS}"
        if (config, recipe) == ("imdb-cnn", "bae"):
            settings += " attack.bae_window=32"
        yield Job(f"robustness/{config}/{recipe}-{goal}", config, settings)


def _unseen(config: str) -> Iterator[Job]:
    for recipe, allowed in _WITHOUT_TABLE.items():
        for goal in ("flip", "confident"):
            attack = _attack(recipe, goal, _TEXTS[config].get((recipe, goal), 100))
            settings = f"{attack} {_TESTED} detect.methods=fgws,channel,combined {allowed}"
            yield Job(f"unseen/{config}/{recipe}-{goal}", config, settings)


def _mlmd() -> Iterator[Job]:
    """Each of its jobs meets the same attacks on the same victim as a job of `combined`."""
    # Without a proofreader, MLMD takes its authors' model.
    alone = "detect.methods=mlmd detect.guard=mlmd detect.proofreader=null"
    for (config, recipe, goal), texts in MLMD_TEXTS.items():
        name = f"mlmd/{config}/{recipe}-{goal}"
        attack = f"{_attack(recipe, goal, texts)} data.test_size={texts}"
        yield Job(f"{name}/combined", config, f"{attack} detect.methods=confidence,combined")
        # The stored victim, since fewer calibration texts would train another.
        victim = f"model.victim={RUNS}/{name}/combined/guard/classifier"
        small = "data.calibration_size=39 detect.tuning_examples=40"
        yield Job(f"{name}/mlmd", config, f"{attack} {victim} {alone} {small}")
    # Untuned, on a victim like its paper's.
    attack = f"attack.file={RUNS}/own-classifier/distilbert/attacks/pwws-flip.jsonl"
    small = "data.calibration_size=19 data.test_size=10 detect.tuning_examples=0"
    yield Job("mlmd/distilbert", "sst2-lstm", f"{attack} {_DISTILBERT} {alone} {small}")


def _other_victims() -> Iterator[Job]:
    yield Job(
        "transformer/sst2-roberta",
        "sst2-roberta",
        "attack.examples=150 data.test_size=300 "
        "detect.methods=treated,confidence,fgws,gradmask,wdr,rde,combined",
    )
    yield Job(
        "repair/ag-news",
        "imdb-cnn",
        "data.name=ag_news attack.examples=500 detect.methods=treated,confidence,combined",
    )
    yield Job(
        "own-classifier/distilbert",
        "sst2-lstm",
        f"{_DISTILBERT} attack.examples=110 detect.methods=treated,confidence,combined "
        "data.calibration_size=300 data.test_size=300",
    )


def jobs() -> Iterator[Job]:
    for config in WORD_MODELS:
        yield from _headline(config)
        yield from _grid(config)
        yield from _unseen(config)
    yield from _other_victims()
    yield from _mlmd()
