"""Tables of means over seeds, as plain text that LaTeX, Markdown, the page and the terminal set."""

from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import NamedTuple

from treated.evaluation import paired
from treated.evaluation.defences.comparison import GUARD, UNATTACKED, WORST
from treated.evaluation.results import ADAPTIVE, NO_ATTACK, Result
from treated.report.groups import Group, Line, Spread, spread
from treated.report.tables import number_text

MISSING = "–"
WORSE = (
    "‡ is worse than the best in every seed, by a paired test on the same texts (p < 0.05, with "
    "Holm's correction). Only TPR, FPR, F1, AUROC and the worst case are tested."
)
_MOST_ATTACKS_ACROSS = 5  # more would not fit the width of a page
_MOST_LINES = 32  # nor these its height, with the caption and the notes
_HIGH, _LOW, _UNRANKED = "↑", "↓", ""
_COLUMNS = {
    "tpr": ("TPR", _HIGH),
    "fpr": ("FPR", _LOW),
    "f1": ("F1", _HIGH),
    "auroc": ("AUROC", _HIGH),
    "through": ("Through", _LOW),
    "lost": ("Lost", _LOW),
    "certified": ("Proved", _HIGH),
    "worst_acc_withheld": ("Withheld", _HIGH),
    "worst_acc_repaired": ("Repaired", _HIGH),
    "mean_queries": ("Queries", _UNRANKED),
    "target_fpr": ("Target FPR", _UNRANKED),
    "fpr_clean": ("Flagged", _LOW),
    "detecting_acc": ("Right, unflagged", _HIGH),
    "seconds_per_text": ("ms a text", _LOW),
}
_MEANINGS = {
    "tpr": "TPR and FPR: the flagged share of successful attacks, and of their originals.",
    "through": "Through: the correctly classified texts that get another label and no flag.",
    "lost": "Lost also counts the attack's other goals, and searches that ended on their budget "
    "or in an error.",
    "worst_acc_withheld": "A text counts if no attack on it gets a wrong answer, where a flagged "
    "text gets none (withheld), or the label of its repair (repaired).",
    "certified": "Proved: none of the covered changes gets past the detector.",
}
_PROTECTED = (
    "Only texts with a protected label are attacked. No original can then be flagged, so false "
    "alarms are a share of the honest texts that get another label."
)


class Cell(NamedTuple):
    mean: str = MISSING
    sd: str = ""
    n: str = ""  # only if some of the seeds lack the figure
    best: bool = False
    worse: bool = False  # than the best, beyond chance

    def __str__(self) -> str:
        rest = (self.sd and f" ± {self.sd}") + (self.n and f" (n={self.n})")
        return self.mean + rest + "‡" * self.worse


class Block(NamedTuple):
    """Detectors that faced the same texts, so that one of them can be called the best."""

    group: Group
    title: str
    detail: str
    rows: list[tuple[str, list[Cell]]]
    notes: list[str]


class PaperTable(NamedTuple):
    key: str  # distinct in a report
    title: str
    legend: str
    headings: list[str]
    blocks: list[Block]
    notes: list[str]
    subject: str = "detector"  # what a row is


class _Kind(NamedTuple):
    key: str
    title: str
    columns: Sequence[str]
    shared: tuple[str, str]  # the figure that a block's rows have in common, and its name
    select: Callable[[Group], list[tuple[str, list[Line]]]]


def paper_tables(groups: Sequence[Group]) -> list[PaperTable]:
    of_detectors = (table for kind in _KINDS for table in _tables(kind, groups))
    return [*_defences(groups), *_overviews(groups), *of_detectors]


def provenance_lines(groups: Sequence[Group]) -> list[str]:
    lines = []
    for group in groups:
        record = group.provenance
        versions = ", ".join(f"{name} {n}" for name, n in record.get("detectors", {}).items())
        facts = {"data": record.get("data"), "split": record.get("split"), "victim": group.victim}
        facts |= {"seeds": group.seeds, "commit": group.commits, "detector versions": versions}
        listed = "; ".join(f"{key} {value or 'unrecorded'}" for key, value in facts.items())
        lines.append(f"{group.name}: {listed}.")
    return lines


def warning_lines(groups: Sequence[Group]) -> list[str]:
    return [f"{group.name}: {warning}" for group in groups for warning in group.warnings]


def _by_attack(group: Group, *, adaptive: bool = False) -> dict[str, list[Line]]:
    attacks: dict[str, list[Line]] = {}
    for line in group.lines:
        if line.first.goal != NO_ATTACK and (line.first.goal == ADAPTIVE) == adaptive:
            attacks.setdefault(line.first.title, []).append(line)
    return attacks


def _on_clean_texts(group: Group) -> list[tuple[str, list[Line]]]:
    """Each of a detector's rows repeats its figures on clean texts."""
    return [("", list({line.first.detector: line for line in group.lines}.values()))]


def _under_all_attacks(group: Group) -> list[tuple[str, list[Line]]]:
    """A detector's rows repeat two worst cases: with adaptive attacks, and without them."""
    blocks = []
    for title, adaptive in (("no adaptive attack", False), ("with adaptive attacks", True)):
        attacks = _by_attack(group, adaptive=adaptive).values()
        if lines := {line.first.detector: line for own in attacks for line in own}:
            blocks.append((title, list(lines.values())))
    return blocks


_KINDS = (
    _Kind(
        "detection",
        "Detection of adversarial texts",
        ("tpr", "fpr", "f1", "auroc", "through"),
        ("attack_success", "attack success"),
        lambda group: list(_by_attack(group).items()),
    ),
    _Kind(
        "adaptive",
        "Attackers that know the detector",
        ("through", "lost", "certified", "mean_queries"),
        ("undefended_success", "undefended"),
        lambda group: list(_by_attack(group, adaptive=True).items()),
    ),
    _Kind(
        "accuracy",
        "Accuracy under attack, in the worst case",
        ("worst_acc_withheld", "worst_acc_repaired"),
        ("worst_acc", "with no guard"),
        _under_all_attacks,
    ),
    _Kind(
        "clean",
        "Clean texts",
        ("target_fpr", "fpr_clean", "detecting_acc", "seconds_per_text"),
        ("clean_acc", "accuracy"),
        _on_clean_texts,
    ),
)


def _tables(kind: _Kind, groups: Sequence[Group]) -> Iterator[PaperTable]:
    parts = [(group, title, lines) for group in groups for title, lines in kind.select(group)]
    every = [line for _, _, lines in parts for line in lines]
    columns = [column for column in kind.columns if any(line.spread(column) for line in every)]
    blocks = []
    for group, title, lines in parts:
        attack, notes = (
            _marked_attack(title, lines) if title == lines[0].first.title else (title, [])
        )
        (size,) = _cells(group, lines[:1], "clean_texts" if kind.key == "clean" else "sampled")
        (shared,) = _cells(group, lines[:1], kind.shared[0])
        details = {f"{size.mean} texts": size, f"{kind.shared[1]} {shared}": shared}
        known = [text for text, cell in details.items() if cell.mean != MISSING]
        cells = [_cells(group, lines, column) for column in columns]
        blocks.append(_block(group, attack, known, lines, cells, notes))
    headings = [" ".join(filter(None, _COLUMNS[column])) for column in columns]
    legend = " ".join(_MEANINGS[column] for column in columns if column in _MEANINGS)
    if columns:
        yield from _paged(PaperTable(kind.key, kind.title, legend, headings, blocks, []))


def _defences(groups: Sequence[Group]) -> Iterator[PaperTable]:
    if blocks := [block for block in map(_defence_block, groups) if block]:
        headings = [f"Honest stopped {_LOW}", f"No attack {_HIGH}", f"Worst case {_HIGH}"]
        legend = "The worst case counts a protected text only if every attack on it was stopped."
        title = "Texts stopped by each defence"
        yield from _paged(PaperTable("defences", title, legend, headings, blocks, [], "defence"))


def _defence_block(group: Group) -> Block | None:
    compared = [run.comparison for run in group.runs if run.comparison]
    if not compared:
        return None
    names = list(dict.fromkeys(name for each in compared for name in each.outcomes))
    seeds = [[(c, c.outcomes[name]) for c in compared if name in c.outcomes] for name in names]
    honest = [spread(own.honest_stopped for _, own in pairs) for pairs in seeds]
    unattacked, worst = (
        [spread(each.stopped(own, attack) for each, own in pairs) for pairs in seeds]
        for attack in (UNATTACKED, WORST)
    )
    columns = [_spread_cells(group, honest, "fpr", _UNRANKED)]
    columns += [_spread_cells(group, own, "tpr", _HIGH) for own in (unattacked, worst)]
    means = {name: own.mean for name, own in zip(names, worst, strict=True) if own}
    notes = []
    if equals := [name for name in means if name != GUARD and means[name] >= means[GUARD]]:
        notes.append(f"In the worst case, the guard is no better than: {', '.join(equals)}.")
    rows = [(name, list(cells)) for name, *cells in zip(names, *columns, strict=True)]
    details = _details(group, [f"{len(compared[0].ids):,} protected texts"])
    return Block(group, group.name, details, rows, notes)


def _overviews(groups: Sequence[Group]) -> Iterator[PaperTable]:
    """F1 with the attacks across. With one attack, the table of detection says the same."""
    attacks = {group: _by_attack(group) for group in groups}
    titles = list(dict.fromkeys(title for own in attacks.values() for title in own))
    parts = -(-len(titles) // _MOST_ATTACKS_ACROSS) if len(titles) > 1 else 0
    for part in range(parts):
        shown = titles[part * len(titles) // parts : (part + 1) * len(titles) // parts]
        blocks = [
            _overview_block(group, own, shown)
            for group, own in attacks.items()
            if own.keys() & shown
        ]
        headings = [
            _marked_attack(
                title, [line for own in attacks.values() for line in own.get(title, [])]
            )[0]
            for title in shown
        ]
        key = f"f1-{chr(ord('a') + part)}" if parts > 1 else "f1"
        legend = "Flagging every text scores 66.7."
        yield from _paged(PaperTable(key, "F1 under each attack", legend, headings, blocks, []))


def _overview_block(group: Group, attacks: dict[str, list[Line]], titles: Sequence[str]) -> Block:
    firsts = {line.first.detector: line for own in attacks.values() for line in own}
    cells, notes = [], []
    for title in titles:
        own = {line.first.detector: line for line in attacks.get(title, [])}
        cells.append(_cells(group, [own.get(detector, Line([])) for detector in firsts], "f1"))
        notes += _marked_attack(title, list(own.values()))[1]
    return _block(group, "", [], list(firsts.values()), cells, notes)


def _marked_attack(title: str, lines: Sequence[Line]) -> tuple[str, list[str]]:
    """Its title, with a dagger if it is not the published attack, and the note that says how."""
    title = title.removesuffix(" / flip").removesuffix(f" / {ADAPTIVE}")
    for line in lines:
        if substitutes := line.remark("stand_ins"):
            return f"{title}†", [f"† Not the published {line.first.attack}: {substitutes}."]
    return title, []


def _block(
    group: Group,
    attack: str,
    details: Sequence[str],
    lines: Sequence[Line],
    columns: Sequence[Sequence[Cell]],
    notes: Sequence[str],
) -> Block:
    rows, variants = [], []
    for at, line in enumerate(lines):
        name, variant = line.first.detector, line.remark("variant")
        rows.append((name + "*" * bool(variant), [column[at] for column in columns]))
        variants += [f"* {name} is a variant: {variant}."] if variant else []
    protected = [_PROTECTED] * group.protects
    title = ": ".join(filter(None, [group.name, attack]))
    return Block(group, title, _details(group, details), rows, [*variants, *notes, *protected])


def _details(group: Group, own: Sequence[str]) -> str:
    count, split = len(group.runs), group.provenance.get("split", "test")
    seeds = f"{count} seed{'s' * (count > 1)}"
    return "; ".join([seeds, *[f"{split} split"] * (split != "test"), *own])


def _cells(group: Group, lines: Sequence[Line], column: str) -> list[Cell]:
    _, better = _COLUMNS.get(column, ("", _UNRANKED))
    cells = _spread_cells(group, [line.spread(column) for line in lines], column, better)
    best = next((line for line, cell in zip(lines, cells, strict=True) if cell.best), None)
    if not best or column not in paired.FIGURES:
        return cells
    others = [at for at, cell in enumerate(cells) if not cell.best and cell.mean != MISSING]
    p_values = [_p_value(group, best.first, lines[at].first.detector, column) for at in others]
    for at in compress(others, paired.significant(p_values)):
        cells[at] = cells[at]._replace(worse=True)
    return cells


def _p_value(group: Group, best: Result, other: str, column: str) -> float:
    """The highest of the seeds': they may share texts, so they cannot be pooled."""
    sign, highest = 1 if _COLUMNS[column][1] == _HIGH else -1, 0.0
    for run in group.runs:
        found = group.differences(run, best.detector, other, best.attack, best.goal).get(column)
        highest = max(highest, found.p if found and found.value * sign > 0 else 1)
    return highest


def _spread_cells(
    group: Group, spreads: Sequence[Spread | None], column: str, better: str
) -> list[Cell]:
    """The best is judged as printed, so that figures which look equal are treated alike."""
    cells = [
        Cell(
            number_text(found.mean, column),
            "" if found.sd is None else number_text(found.sd, column),
            "" if found.n == len(group.runs) else str(found.n),
        )
        if found
        else Cell()
        for found in spreads
    ]
    means = {cell.mean for cell in cells} - {MISSING}
    if not better or len(means) < 2:
        return cells
    best = (max if better == _HIGH else min)(means, key=lambda mean: float(mean.replace(",", "")))
    return [cell._replace(best=cell.mean == best) for cell in cells]


def _paged(table: PaperTable) -> Iterator[PaperTable]:
    """Cut between blocks. Each part has its own legend and notes, so that it can stand alone."""
    pages: list[list[Block]] = [[]]
    for block in table.blocks:
        if pages[-1] and sum(len(each.rows) + 2 for each in [*pages[-1], block]) > _MOST_LINES:
            pages.append([])
        pages[-1].append(block)
    for number, blocks in enumerate(pages, 1):
        groups = list(dict.fromkeys(block.group for block in blocks))
        names = dict.fromkeys(group.data_set for group in groups)
        data = ", ".join(names) if all(names) else ""
        yield table._replace(
            key=f"{table.key}-{number}" if len(pages) > 1 else table.key,
            title=f"{table.title} ({data})" if data else table.title,
            legend=" ".join(filter(None, [_how_to_read(blocks), table.legend])),
            blocks=blocks,
            notes=[*_footnotes(blocks), *warning_lines(groups)],
        )


def _how_to_read(blocks: Sequence[Block]) -> str:
    cells = [cell for block in blocks for _, row in block.rows for cell in row]
    averaged = any(len(block.group.runs) > 1 for block in blocks)
    sentences = {
        "Rates are percentages.": True,
        "Each figure is the mean ± the sample standard deviation over seeds.": averaged,
        "The best of each block is in bold.": any(cell.best for cell in cells),
        WORSE: any(cell.worse for cell in cells),
        "Where some seeds lack a figure, n counts the others.": any(cell.n for cell in cells),
        "A dash is undefined.": any(cell.mean == MISSING for cell in cells),
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


def _footnotes(blocks: Sequence[Block]) -> list[str]:
    """A note names its runs unless it holds for all of them."""
    owners: dict[str, dict[str, None]] = {}
    for block in blocks:
        for note in block.notes:
            owners.setdefault(note, {})[block.group.name] = None
    everyone = len({block.group for block in blocks})
    return [
        note if len(names) == everyone else f"{note.removesuffix('.')} (in {', '.join(names)})."
        for note, names in sorted(owners.items(), key=lambda item: item[0][0])
    ]
