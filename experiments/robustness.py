"""The word-swap jobs of docs/results.md: the default guard and the baselines, under each attack."""

from collections.abc import Iterator

from experiments.jobs import Job
from experiments.tables.cells import SEEDS, WORD_MODELS

_DETECTORS = "treated,stm,confidence,fgws,gradmask,wdr,rde,combined"
# The texts sampled for each recipe and goal, sized for two cores.
_TEXTS = {
    "imdb-cnn": {
        ("pwws", "flip"): 400,
        ("pwws", "confident"): 400,
        ("deepwordbug", "flip"): 400,
        ("genetic", "flip"): 100,
        ("textfooler", "flip"): 150,
        ("textbugger", "flip"): 150,
        ("bae", "flip"): 40,
    },
    "sst2-lstm": {
        ("pwws", "flip"): 872,
        ("pwws", "confident"): 872,
        ("deepwordbug", "flip"): 400,
        ("genetic", "flip"): 200,
        ("textfooler", "flip"): 200,
        ("bae", "flip"): 200,
    },
}
# WordNet, from which PWWS draws, is withheld from every detector and from the attack that tunes.
_WITHOUT_WORDNET = "detect.lexicons=glove,counterfitted detect.tuning_recipe=textfooler"


def attack(config: str, recipe: str, goals: str = "flip") -> str:
    """Jobs that use these settings share their attacks."""
    texts = _TEXTS[config][recipe, goals.partition(",")[0]]
    chosen = f"attack.recipes={recipe} attack.goals={goals} attack.examples={texts}"
    return f"{chosen} attack.lazy_constraints=true data.test_size=2500"


def jobs() -> Iterator[Job]:
    for config in WORD_MODELS:
        for recipe, goal in _TEXTS[config]:
            settings = f"{attack(config, recipe, goal)} detect.methods={_DETECTORS}"
            yield Job(f"robustness/{config}/{recipe}-{goal}", config, settings)
        for goal in ("flip", "confident"):
            settings = f"{attack(config, 'pwws', goal)} detect.methods=fgws,combined"
            yield Job(f"unseen/{config}/pwws-{goal}", config, f"{settings} {_WITHOUT_WORDNET}")
        for seed in SEEDS:
            settings = f"{attack(config, 'pwws', 'flip,confident')} seed={seed}"
            detectors = "detect.methods=treated,fgws,rde,combined"
            yield Job(f"headline/{config}/{seed}", config, f"{settings} {detectors}")
    yield Job(
        "repair/ag-news",
        "imdb-cnn",
        "data.name=ag_news data.test_size=2500 attack.examples=500 detect.methods=combined",
    )
