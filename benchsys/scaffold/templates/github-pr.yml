# Measures a pull request. This runs a fork's code, so it has no secret and cannot write.
# benchsys-comment.yml posts what it saves. To gate merges, require the status `benchsys`.
name: benchsys

on:
  pull_request:
    types: [opened, synchronize, reopened, labeled, unlabeled]
  merge_group:

permissions:
  contents: read

concurrency:
  group: benchsys-${{ github.ref }}
  cancel-in-progress: true

env:
  # What pip installs benchsys from, unless the project's own requirements list it.
  BENCHSYS_REQUIREMENT: @requirement@

defaults:
  run:
    working-directory: @folder@

jobs:
  compare:
    # Keep forks off your own runners: their code can take over a machine that it runs on.
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # with no credentials left, the base could not be fetched later
          lfs: true
          persist-credentials: false
          submodules: recursive
      - uses: actions/setup-python@v6
        with:
          python-version: @python@
      # In two steps, since a job that fails, as it does on a finding, would save no cache.
      - uses: actions/cache/restore@v4
        id: cache
        with:
          path: ~/.cache/pip
          key: benchsys-${{ runner.arch }}-${{ hashFiles('**/requirements*.txt', '**/pyproject.toml', '**/setup.*', '.github/workflows/benchsys-pr.yml') }}
          restore-keys: benchsys-${{ runner.arch }}-
      - name: Install
        run: python "$(git rev-parse --show-toplevel)/.github/benchsys_install.py" measure
      - uses: actions/cache/save@v4
        if: steps.cache.outputs.cache-hit != 'true'
        with:
          path: ~/.cache/pip
          key: ${{ steps.cache.outputs.cache-primary-key }}
      - name: Compare
        run: benchsys pr --no-post --save "$RUNNER_TEMP/report.json"
      - uses: actions/upload-artifact@v5
        if: ${{ !cancelled() }}
        with:
          name: benchsys-report
          path: ${{ runner.temp }}/report.json
          overwrite: true
