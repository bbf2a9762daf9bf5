# Posts the report that a comparison saved. This can write, so it runs only the default branch's
# code, and reads the report as data. GitHub runs it once it is on the default branch.
name: benchsys comment

on:
  workflow_run:
    workflows: [benchsys, benchsys gpu]
    types: [completed]

permissions:
  actions: read
  contents: read
  pull-requests: write
  statuses: write

env:
  # What pip installs benchsys from, unless the project's own requirements list it.
  BENCHSYS_REQUIREMENT: @requirement@

defaults:
  run:
    working-directory: @folder@

jobs:
  post:
    if: >-
      (github.event.workflow_run.event == 'pull_request'
      || github.event.workflow_run.event == 'merge_group')
      && (github.event.workflow_run.conclusion == 'success'
      || github.event.workflow_run.conclusion == 'failure'
      || github.event.workflow_run.conclusion == 'timed_out')
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          submodules: recursive
      - uses: actions/setup-python@v6
        with:
          python-version: @python@
      - name: Install
        run: python "$(git rev-parse --show-toplevel)/.github/benchsys_install.py" post
      - uses: actions/download-artifact@v6
        continue-on-error: true # with no report, the next step sets a status that says so
        with:
          name: benchsys-report
          path: ${{ runner.temp }}/benchsys
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
      - name: Post
        env:
          GITHUB_TOKEN: ${{ github.token }}
          NAME: ${{ github.event.workflow_run.name == 'benchsys gpu' && 'gpu' || '' }}
        # Exit code 1 is a finding, which the status reports.
        run: benchsys pr --name "$NAME" --post "$RUNNER_TEMP/benchsys/report.json" || [ $? -eq 1 ]
