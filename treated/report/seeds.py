"""The runs of `seed=0,1,2`, read together."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from treated.evaluation.results import Run
from treated.report.groups import group_runs, means_table
from treated.report.run_folder import read_run, run_folders


@dataclass(frozen=True, eq=False)
class Seeds:
    runs: list[Run]  # in the order that the seeds were listed

    @property
    def results(self) -> pd.DataFrame:
        """Every run's results, with the column `seed` in front."""
        tables = {run.provenance["seed"]: run.results for run in self.runs}
        return pd.concat(tables, names=["seed"]).reset_index("seed").reset_index(drop=True)

    @property
    def summary(self) -> pd.DataFrame:
        """What summary.csv holds."""
        return means_table(group_runs(self.runs))


def read_seeds(out: Path | str) -> Seeds:
    """Every listed seed must have finished. A single run's folder counts as one seed."""
    return Seeds([read_run(folder) for folder in run_folders(Path(out))])
