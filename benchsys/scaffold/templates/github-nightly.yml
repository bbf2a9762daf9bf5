# Sweeps, detects, confirms, bisects and notifies. It needs two secrets: BENCHSYS_DB, a database
# that outlives the job, and BENCHSYS_WEBHOOK.
name: benchsys nightly

on:
  schedule:
    - cron: "23 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: benchsys-nightly

env:
  # What pip installs benchsys from, unless the project's own requirements list it.
  BENCHSYS_REQUIREMENT: @requirement@

defaults:
  run:
    working-directory: @folder@

jobs:
  nightly:
    # A history needs the same hardware every night, which hosted runners do not promise.
    runs-on: self-hosted
    timeout-minutes: 360
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # bisection needs every commit
          persist-credentials: false
          submodules: recursive
      - uses: actions/setup-python@v6
        with:
          python-version: @python@
      - name: Install
        run: |
          python "$(git rev-parse --show-toplevel)/.github/benchsys_install.py" measure
          python -m pip install "psycopg[binary]"
      - name: Nightly
        env:
          BENCHSYS_DB: ${{ secrets.BENCHSYS_DB }}
          BENCHSYS_WEBHOOK: ${{ secrets.BENCHSYS_WEBHOOK }}
        run: benchsys nightly --db "${BENCHSYS_DB:?add this secret}" --digest "$GITHUB_STEP_SUMMARY"
