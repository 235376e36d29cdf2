"""Compare the guard with cheap defences on three data sets, and write the table into the docs."""

import sys

from experiments.documents import update_documents
from experiments.jobs import Job, parse_arguments, run_jobs
from experiments.tables.defences import CONFIGS

# More texts than a default run compares. The other detectors play no part.
_SETTINGS = (
    "eval.defence_examples=100 eval.defence_queries=300 attack.examples=100 detect.methods=combined"
)


def jobs() -> list[Job]:
    return [Job(f"defences/{config}", config, _SETTINGS) for config in CONFIGS]


if __name__ == "__main__":
    succeeded = run_jobs(jobs(), parse_arguments(__doc__))
    update_documents()
    sys.exit(not succeeded)
