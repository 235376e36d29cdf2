"""The study's runs, and its winners."""

from matplotlib.figure import Figure

from experiments.study import BASES, VARIANTS
from experiments.tables.cells import TITLES, Row, find, interval, percent, table

_LEAST_ACCURACY = {"imdb-cnn": 0.885, "sst2-lstm": 0.83}
_MOST_FPR = 0.22


def measured(config: str) -> dict[str, Row]:
    rows = {name: find(f"study/{config}/{name}", "treated") for name in VARIANTS[config]}
    return {name: row for name, row in rows.items() if row}


def winner(config: str) -> str | None:
    """The best F1 among the runs that keep the victim accurate and false alarms bounded."""
    eligible = {
        name: row["f1"]
        for name, row in measured(config).items()
        if row["clean_acc"] >= _LEAST_ACCURACY[config] and row["fpr"] <= _MOST_FPR
    }
    return max(eligible, key=eligible.__getitem__, default=None)


def runs(config: str) -> str:
    lines = []
    for name, change in VARIANTS[config].items():
        row, rival = (find(f"study/{config}/{name}", d) for d in ("treated", "confidence"))
        title = f"**{name}**" if name == winner(config) else name
        figures = [percent(row, metric) for metric in ("clean_acc", "p", "q", "fpr")]
        lines.append(
            [
                title,
                f"`{change}`" if change else "",
                *figures,
                interval(row, "f1"),
                percent(rival, "f1"),
            ]
        )
    return table(["Run", "Change", "Accuracy", "p", "q", "FPR", "F1", "F1 of `confidence`"], lines)


def plot() -> Figure:
    figure = Figure(figsize=(10, 5), layout="constrained")
    for axes, config in zip(figure.subplots(1, len(BASES)), BASES, strict=True):
        for index, (name, row) in enumerate(measured(config).items()):
            best = name == winner(config)
            marker = "*" if best else "os"[index // 10]
            axes.plot(row["p"], row["q"], marker, markersize=14 if best else 7, label=name)
        axes.set(title=TITLES[config], xlabel="p: agreement on clean texts (higher is better)")
        axes.set_ylabel("q: agreement on attacks (lower is better)")
        axes.grid(alpha=0.3)
        axes.legend(fontsize=8, loc="upper left")
    return figure
