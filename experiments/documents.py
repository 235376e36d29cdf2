"""Write the kept results into the docs, between each pair of `<!-- NAME -->` marks."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from experiments.jobs import ROOT
from experiments.tables import (
    accuracy,
    cells,
    defences,
    evasion,
    feedback,
    guard_speed,
    headline,
    overview,
    paper,
    proofs,
    relabel,
    robustness,
    speed,
    suite,
    unseen,
)
from treated.report.figures import agreement_figure

_MARKED = re.compile(r"(<!-- ([\w /-]+) -->\n).*?(<!-- end -->)", re.DOTALL)


# A mark is a name, then the function's arguments.
_TABLES: dict[str, Callable[..., str]] = {
    "table-3": partial(paper.detection, ("imdb-cnn", "sst2-lstm"), ("pwws", "genetic")),
    "table-4": partial(
        paper.detection, ("imdb-roberta",), ("pwws", "genetic", "deepwordbug", "textbugger")
    ),
    "table-5": paper.accuracies,
    "table-6": partial(paper.detection, ("imdb-cnn",), ("textfooler", "deepwordbug", "textbugger")),
    "table-7": paper.agreements,
    "metric": robustness.metric,
    "low-fpr": robustness.low_fpr,
    "unseen": robustness.unseen,
    "clean": robustness.clean,
    "against-the-paper": robustness.against_the_paper,
    "repair": robustness.repair,
    "headline": headline.headline,
    "proofs-adaptive": proofs.adaptive,
    "relabelled": relabel.relabelled,
    "attack-speed": speed.attacks,
    "strength": speed.strength,
    "encoder-angles": speed.encoder,
    "model-speed": speed.models,
    "defences": defences.compared,
    "feedback": feedback.taught,
    "accuracy": accuracy.compared,
    "leaderboard": suite.ranking,
    "suites": suite.contents,
    "evasion": evasion.attacks,
    "evasion-styles": evasion.worst_styles,
    "evasion-alarms": evasion.false_alarms,
    "evasion-guards": evasion.guards,
    "trick-families": unseen.families,
    "worst-tricks": unseen.worst_tricks,
    "script-tricks": unseen.scripts,
    "retries": unseen.retries,
    "no-options": unseen.no_options,
    "unusual-traffic": unseen.unusual,
    "evasion-adaptive": evasion.adaptive,
    "guard-costs": guard_speed.costs,
    "machines": cells.machines,
}


def documents() -> list[Path]:
    kept = ROOT / "experiments" / "results" / "README.md"
    return [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), kept]


def filled(document: str) -> str:
    def fill(mark: re.Match[str]) -> str:
        name, *arguments = mark[2].split()
        return f"{mark[1]}{_TABLES[name](*arguments)}\n{mark[3]}"

    return _MARKED.sub(fill, document)


def update_document(path: Path) -> None:
    before = path.read_text(encoding="utf-8")
    if (after := filled(before)) != before:
        path.write_text(after, encoding="utf-8")


def update_documents() -> None:
    for path in documents():
        update_document(path)
    folder = ROOT / "docs" / "figures"
    folder.mkdir(exist_ok=True)
    agreement_figure(paper.agreement_points()).savefig(folder / "agreement.png", dpi=110)
    overview.plot().savefig(folder / "results.png", dpi=100)


if __name__ == "__main__":
    update_documents()
