# Copy this to .github/workflows/ in your classifier's repository. docs/deploying.md explains it.
name: Robustness

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  guard:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    env:
      TREATED_CACHE: ${{ github.workspace }}/.treated-cache
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      # It lists treated, by its git URL and a commit, and what your classifier needs.
      - run: pip install -r requirements.txt
      # Stages whose inputs have not changed are reused.
      - uses: actions/cache@v4
        with:
          path: .treated-cache
          key: treated-${{ github.sha }}
          restore-keys: treated-
      - name: Attack the classifier and score its guard
        run: treated run robustness.yaml out=runs/ci wandb.mode=disabled
      - name: Check the guard
        run: treated check runs/ci --require 'f1>=0.9' 'fpr_clean_high<=0.15'
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: runs/ci/report.html
