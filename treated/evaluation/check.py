"""`treated check`: whether a run's deployed guard meets requirements."""

import math
import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass

from treated.errors import UserError, unknown
from treated.evaluation.results import (
    ADAPTIVE,
    ClassResult,
    Figures,
    Record,
    Result,
    cells,
    columns,
)

_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_SCOPE_FIELDS = {"attack": "attack", "goal": "goal", "class": "label"}
_FORM = re.compile(
    r"(?P<column>\w+) \s* (?:\[(?P<scope>.*)\])? \s* (?P<comparison>[<>]=?) \s*"
    r"(?P<number>[-+]? (?:\d+\.?\d*|\.\d+) (?:[eE][-+]?\d+)?) \s* (?P<percent>%?)",
    re.VERBOSE,
)
_SHARES_WITHOUT_INTERVAL = ("target_fpr", "posterior_agree", "posterior_disagree")


@dataclass(frozen=True)
class Requirement:
    text: str  # as the user wrote it
    column: str
    scope: dict[str, str]  # the values that a row's fields must have
    comparison: str
    bound: float

    @property
    def figure(self) -> str:
        """The column, or the one whose interval it is an end of."""
        return _without_end(self.column)

    def holds(self, value: float) -> bool:
        # An F1 of exactly 0.9 may have been computed as 0.8999999999999999.
        value = self.bound if math.isclose(value, self.bound, rel_tol=1e-12) else value
        return _COMPARISONS[self.comparison](value, self.bound)


def parse_requirement(text: str) -> Requirement:
    text = text.strip()
    if not (match := _FORM.fullmatch(text)):
        raise UserError(
            f"Cannot read the requirement {text!r}. Write a column, one of >=, <=, > and <, and a "
            "number, in quotes so that the shell leaves it whole: 'f1>=0.9'."
        )
    column, scope = match["column"], _parse_scope(match["scope"])
    record = ClassResult if "label" in scope else Result
    _check_column(column, record)
    bound = float(match["number"]) / (100 if match["percent"] else 1)
    if _is_share(column, record):
        if not 0 <= bound <= 1:
            hint = f" Write {bound / 100:g} or {bound:g}%." if 1 < bound <= 100 else ""
            raise UserError(f"In {text!r}, {column} is a share between 0 and 1.{hint}")
    elif match["percent"]:
        raise UserError(f"In {text!r}, {column} is not a share. Leave out the %.")
    return Requirement(text, column, scope, match["comparison"], bound)


def _parse_scope(text: str | None) -> dict[str, str]:
    scope: dict[str, str] = {}
    # A comma starts a new item only before `name=`, since a label may hold one.
    for item in [] if text is None else re.split(r",(?=\s*\w+\s*=)", text):
        name, _, value = (part.strip() for part in item.partition("="))
        if name not in _SCOPE_FIELDS or not value or _SCOPE_FIELDS[name] in scope:
            raise UserError(
                f"Cannot read [{text}]. Name an attack, a goal or a class, each at most once: "
                "[attack=pwws, goal=flip, class=spam]."
            )
        scope[_SCOPE_FIELDS[name]] = value
    return scope


def _check_column(column: str, record: type[Record]) -> None:
    if column in _numeric_columns(record):
        return
    if column in _numeric_columns(Result):
        rates = [name for name in columns(ClassResult) if f"{name}_low" in columns(ClassResult)]
        raise UserError(f"{column} is not measured by class. These rates are: {', '.join(rates)}.")
    if column in _numeric_columns(ClassResult):
        raise UserError(f"{column} is counted by class. Name one: {column}[class=LABEL].")
    raise unknown("figure", column, _numeric_columns(record))


def _numeric_columns(record: type[Record]) -> list[str]:
    return [name for name, kind in columns(record).items() if kind is not str]


def _is_share(column: str, record: type[Record]) -> bool:
    return f"{_without_end(column)}_low" in columns(record) or column in _SHARES_WITHOUT_INTERVAL


def _without_end(column: str) -> str:
    return re.sub(r"_(low|high)$", "", column)


Row = Result | ClassResult

_OF_ADAPTIVE_ROWS = {"lost", "lost_texts", "undefended_success"}
# Searches that all crashed leave these at 0, which would look like a strong victim.
_OF_FINISHED_SEARCHES = {"attack_success", "successes"}


@dataclass(frozen=True)
class Outcome:
    requirement: Requirement
    measured: list[tuple[str, float]]  # each row's title and figure
    unmeasured: list[str]  # rows that should have the figure and do not
    excused: list[str]  # attacks that never succeeded, and so left nothing to detect

    @property
    def misses(self) -> list[tuple[str, float]]:
        return [row for row in self.measured if not self.requirement.holds(row[1])]

    @property
    def passed(self) -> bool:
        return bool(self.measured) and not self.misses and not self.unmeasured

    def lines(self) -> list[str]:
        column, bound = self.requirement.column, self.requirement.bound
        details = [
            f"{title}: {column} is {value:.6g}, which misses by {abs(value - bound):.3g}"
            for title, value in self.misses
        ]
        details += [f"{title}: {column} was not measured" for title in self.unmeasured]
        if self.passed:
            title, value = min(self.measured, key=lambda row: abs(row[1] - bound))
            details.append(f"{title}: {column} is {value:.6g}, the nearest to the bound")
        elif not details:
            details.append(f"{column} was not measured in any row that this applies to")
        details += [f"{title}: left out, since no attack succeeded" for title in self.excused]
        heading = f"{'PASS' if self.passed else 'FAIL'}  {self.requirement.text}"
        return [heading, *(f"      {detail}" for detail in details)]


def check(run: Figures, requirement: Requirement) -> Outcome:
    overall = {row.title: row for row in run.rows if row.detector == run.guard}
    if not overall:
        raise UserError(
            f"The run {run.name} has no figures of a deployed guard. "
            "Name one of detect.methods as detect.guard, and run `treated eval` again."
        )
    rows: Sequence[Row] = list(overall.values())
    if "label" in requirement.scope:
        rows = [row for row in run.class_rows if row.detector == run.guard]
        if not rows:
            raise UserError(
                f"The run {run.name} has no figures by class. `treated eval` adds them."
            )
    outcome = Outcome(requirement, [], [], [])
    for row in _in_scope(rows, requirement):
        value, errors = cells(row)[requirement.column], overall[row.title].error_rows
        crashed = bool(errors) and errors == overall[row.title].attacked
        if crashed and requirement.figure in _OF_FINISHED_SEARCHES:
            outcome.unmeasured.append(f"{row.title} (every search raised an error)")
        elif value is not None and not math.isnan(value):
            outcome.measured.append((row.title, value))
        elif (row.goal == ADAPTIVE) != (requirement.figure in _OF_ADAPTIVE_ROWS):
            continue  # this kind of row never has the figure
        elif row.goal != ADAPTIVE and row.attacked and not row.successes and not errors:
            outcome.excused.append(row.title)
        else:
            outcome.unmeasured.append(row.title)
    return outcome


def _in_scope(rows: Sequence[Row], requirement: Requirement) -> Sequence[Row]:
    for field, wanted in requirement.scope.items():
        present = list(dict.fromkeys(getattr(row, field) for row in rows))
        if wanted not in present:
            raise UserError(
                f"{requirement.text!r} matches no row of the guard: "
                f"the {field} can be {', '.join(present)}."
            )
        rows = [row for row in rows if getattr(row, field) == wanted]
    return rows
