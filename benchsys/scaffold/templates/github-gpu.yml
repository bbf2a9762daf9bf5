# Measures a pull request's CUDA cases on a runner of yours that has the label `gpu`.
# benchsys-comment.yml posts what it saves, with the status `benchsys/gpu`.
name: benchsys gpu

on:
  pull_request:
    types: [opened, synchronize, reopened, labeled, unlabeled]
  merge_group:

permissions:
  contents: read

concurrency:
  group: benchsys-gpu-${{ github.ref }}
  cancel-in-progress: true

env:
  # What pip installs benchsys from, unless the project's own requirements list it.
  BENCHSYS_REQUIREMENT: @requirement@

defaults:
  run:
    working-directory: @folder@

jobs:
  compare-gpu:
    # A fork could edit this line, so have the repository require approval for forks' workflows.
    if: github.event_name == 'merge_group' || github.event.pull_request.head.repo.id == github.event.repository.id
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
          submodules: recursive
      - uses: actions/setup-python@v6
        with:
          python-version: @python@
      # pip's cache stays on the machine, but one pull request's packages must not.
      - name: Install
        run: |
          python -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/python" "$(git rev-parse --show-toplevel)/.github/benchsys_install.py" measure
          echo "$RUNNER_TEMP/venv/bin" >>"$GITHUB_PATH"
      - name: Compare
        run: benchsys pr -k cuda --name gpu --no-post --save "$RUNNER_TEMP/report.json"
      - uses: actions/upload-artifact@v5
        if: ${{ !cancelled() }}
        with:
          name: benchsys-report
          path: ${{ runner.temp }}/report.json
          overwrite: true
