"""The leaderboards of the frozen suites."""

from collections import Counter

from experiments.jobs import RESULTS, kept_jobs, provenance
from experiments.tables.cells import NOT_MEASURED, table
from treated.evaluation.results import ADAPTIVE, Result, to_records
from treated.pipeline.suite import Suite
from treated.report.leaderboard import entry_name, leaderboard
from treated.report.run_folder import parse_table

_ANY_NETWORK = ("combined", "channel", "certified", "confidence", "fgws", "wdr", "rde", "gradmask")
DETECTORS = {
    "sst2": (*_ANY_NETWORK, "mlmd"),
    "imdb": (*_ANY_NETWORK, "mlmd", "treated", "treated-margin"),
    "offensive": (*_ANY_NETWORK, "mlmd"),
}
OURS = "combined"


def ranking(name: str) -> str:
    """Rows of an earlier version of the suite drop out."""
    version = Suite.open(name).version
    jobs = [j for j in kept_jobs(f"suite/{name}") if provenance(j)["suite"]["version"] == version]
    tables = (parse_table(Result, (RESULTS / job / "results.csv").read_bytes()) for job in jobs)
    rows = [row for own in tables for row in to_records(Result, own) if row.goal != ADAPTIVE]
    if not rows:
        return NOT_MEASURED
    missing = [each for each in DETECTORS[name] if all(row.detector != each for row in rows)]
    notes = [] if OURS in missing else [_where_behind(rows)]
    notes += [f"Not measured: {', '.join(missing)}."] * bool(missing)
    return f"{leaderboard(rows)}\n\nVersion {version}. {' '.join(notes)}"


def _where_behind(rows: list[Result]) -> str:
    columns: dict[str, dict[str, float]] = {}
    for row in rows:
        for title, figure in (("the worst case", row.worst_acc_withheld), (row.attack, row.tpr)):
            columns.setdefault(title, {})[entry_name(row)] = figure.value if figure else 0
    behind = [
        f"{title} (`{max(own, key=own.__getitem__)}`)"
        for title, own in columns.items()
        if own.get(OURS, 0) < max(own.values())
    ]
    if not behind:
        return f"No detector is ahead of `{OURS}` under any attack."
    return f"`{OURS}` does not lead in: {', '.join(behind)}."


def contents() -> str:
    """Counted in the frozen files themselves."""
    rows = []
    for name in DETECTORS:
        suite = Suite.open(name)
        counts = {each: Counter(r["outcome"] for r in suite.stored(each)) for each in suite.attacks}
        first = next(iter(counts.values()))
        successes = ", ".join(f"`{each}` {own['success']}" for each, own in counts.items())
        rows.append([f"`{suite.name}`", first.total(), first.total() - first["skipped"], successes])
    return table(["Suite", "Texts", "The victim is right on", "Successes"], rows)
