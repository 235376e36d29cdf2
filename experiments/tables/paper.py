"""Tables III to VII of Zhu et al. (2021), each published figure beside the measured one."""

from experiments.tables.cells import (
    NOT_MEASURED,
    TITLES,
    attack_name,
    counts,
    find,
    interval,
    table,
)

DETECTORS = ("treated", "stm", "fgws", "confidence")
# Increased accuracy, TPR, FPR and F1, in percent. Table III prints IMDb's FPRs as fractions.
PUBLISHED: dict[tuple[str, str, str], tuple[float | None, ...]] = {
    ("sst2-lstm", "pwws", "fgws"): (30.0, None, None, 63.9),
    ("sst2-lstm", "pwws", "treated"): (35.7, 62.2, 20.49, 68.1),
    ("sst2-lstm", "genetic", "fgws"): (29.2, None, None, 60.3),
    ("sst2-lstm", "genetic", "treated"): (33.5, 61.0, 21.47, 65.0),
    ("imdb-cnn", "pwws", "fgws"): (60.0, None, None, 83.9),
    ("imdb-cnn", "pwws", "treated"): (84.8, 91.9, 5, 93.2),
    ("imdb-cnn", "genetic", "fgws"): (57.8, None, None, 83.5),
    ("imdb-cnn", "genetic", "treated"): (66.3, 90.5, 14, 88.4),
    ("imdb-roberta", "pwws", "treated"): (64.7, 69.4, 14.47, 75.5),
    ("imdb-roberta", "genetic", "treated"): (40.0, 71.4, 35.71, 69.0),
    ("imdb-roberta", "deepwordbug", "treated"): (40.4, 58.6, 16.11, 67.1),
    ("imdb-roberta", "textbugger", "treated"): (45.0, 49.9, 12.65, 61.4),
    ("imdb-cnn", "textfooler", "stm"): (58.7, 63.6, 15.82, 70.9),
    ("imdb-cnn", "textfooler", "treated"): (88.6, 96.0, 5.20, 95.4),
    ("imdb-cnn", "deepwordbug", "stm"): (68.6, 70.5, 18.16, 74.8),
    ("imdb-cnn", "deepwordbug", "treated"): (88.5, 96.2, 5.22, 95.5),
    ("imdb-cnn", "textbugger", "stm"): (61.2, 66.2, 15.87, 72.7),
    ("imdb-cnn", "textbugger", "treated"): (77.4, 96.3, 5.97, 95.2),
}
ACCURACIES = {"imdb-cnn": (89.3, 85.8), "imdb-roberta": (90.9, 88.3)}
AGREEMENTS = {
    ("sst2-lstm", "stm"): (70.52, 64.71),
    ("sst2-lstm", "treated"): (79.51, 37.77),
    ("imdb-cnn", "stm"): (78.42, 31.42),
    ("imdb-cnn", "treated"): (87.23, 8.13),
    ("imdb-roberta", "stm"): (84.22, 54.83),
    ("imdb-roberta", "treated"): (88.40, 50.06),
}
_CONFIGS = ("imdb-cnn", "sst2-lstm", "imdb-roberta")


def _beside(measured: str, published: float | None) -> str:
    return measured if published is None else f"{measured} *({published:.1f})*"


def detection(configs: tuple[str, ...], recipes: tuple[str, ...]) -> str:
    names = ("increased_acc", "tpr", "fpr", "f1")
    lines = []
    for config in configs:
        for recipe in recipes:
            for detector in DETECTORS:
                row = find(f"paper/{config}/{recipe}", detector)
                published = PUBLISHED.get((config, recipe, detector), (None,) * len(names))
                cell = [TITLES[config], attack_name(recipe, row), counts(row)]
                figures = map(_beside, (interval(row, name) for name in names), published)
                lines.append(
                    [*(cell if detector == "treated" else [""] * 3), f"`{detector}`", *figures]
                )
    header = ["Victim", "Attack", "Successes", "Detector", "Increased acc.", "TPR", "FPR", "F1"]
    return table(header, lines)


def accuracies() -> str:
    lines = []
    for config in _CONFIGS:
        row = find(f"paper/{config}/pwws", "treated")
        measured = (interval(row, name) for name in ("clean_acc", "detecting_acc"))
        figures = map(_beside, measured, ACCURACIES.get(config, (None, None)))
        lines.append([TITLES[config], f"{row['clean_texts']:,}" if row else NOT_MEASURED, *figures])
    return table(["Victim", "Test texts", "Accuracy", "Correct and not flagged"], lines)


def agreements() -> str:
    lines = []
    for config in _CONFIGS:
        for detector in ("treated", "stm"):
            row = find(f"paper/{config}/pwws", detector)
            published = AGREEMENTS.get((config, detector), (None, None))
            figures = map(_beside, (interval(row, name) for name in "pq"), published)
            lines.append([TITLES[config], f"`{detector}`", counts(row), *figures])
    return table(["Victim", "References", "Successes", "p", "q"], lines)


def agreement_points() -> list[tuple[str, float, float]]:
    points = []
    for (config, detector), (p, q) in AGREEMENTS.items():
        name = f"{TITLES[config]} {detector.upper()}"
        points.append((f"{name}, paper", p / 100, q / 100))
        if row := find(f"paper/{config}/pwws", detector):
            points.append((f"{name}, measured", row["p"], row["q"]))
    return points
