"""The tables of the guard beside cheap defences."""

from experiments.jobs import RESULTS, provenance
from experiments.tables.cells import NOT_MEASURED, table
from treated.evaluation.defences.comparison import Comparison
from treated.report.defences import HONEST, defence_lines, heading
from treated.report.run_folder import COMPARISON

CONFIGS = ("offensive", "sms-spam", "prompts")
_WITH_INTERVALS = (HONEST, heading("worst"))


def compared() -> str:
    """A table for each config, under the report's verdict."""
    return "\n\n".join(map(_compared, CONFIGS))


def _compared(config: str) -> str:
    path = RESULTS / "defences" / config / COMPARISON
    if not path.exists():
        return f"**`{config}`**: {NOT_MEASURED}."
    comparison = Comparison.from_json(path.read_bytes())
    lines = defence_lines(comparison)
    rows = [
        [f"`{line.name}`"]
        + [
            (f"**{own.value}**" if own.best else own.value)
            + f" [{own.interval.replace('–', ', ')}]" * (name in _WITH_INTERVALS)
            for name, own in line.figures.items()
        ]
        for line in lines
    ]
    split = provenance(f"defences/{config}")["split"]
    title = f"**`{config}`**, {split} texts, {comparison.queries} queries a search."
    header = ["Defence", *(name.capitalize() for name in lines[0].figures)]
    return f"{title} {comparison.verdict()}\n\n{table(header, rows)}"
