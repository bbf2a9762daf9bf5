# Measures a pull request. This runs a fork's code, so it has no secret and cannot write.
# benchsys-comment.yml posts what it saves.
name: benchsys

on:
  pull_request:
    types: [opened, synchronize, reopened, labeled, unlabeled]

permissions:
  contents: read

concurrency:
  group: benchsys-${{ github.event.pull_request.number }}
  cancel-in-progress: true

env:
  # What pip installs benchsys from, unless the project's own requirements do.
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
          fetch-depth: 2 # the test merge, and its first parent
          persist-credentials: false
          submodules: recursive
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install
        run: |
          @install@
      - name: Compare
        run: benchsys pr --no-post --save "$RUNNER_TEMP/report.json"
      - uses: actions/upload-artifact@v5
        if: ${{ !cancelled() }}
        with:
          name: benchsys-report
          path: ${{ runner.temp }}/report.json
