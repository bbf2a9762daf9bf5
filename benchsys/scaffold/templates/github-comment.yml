# Posts the report that benchsys-pr.yml saved. This can write, so it runs only the default branch's
# code, and reads the report as data. GitHub runs it once it is on the default branch.
name: benchsys comment

on:
  workflow_run:
    workflows: [benchsys]
    types: [completed]

permissions:
  actions: read
  contents: read
  pull-requests: write
  statuses: write

env:
  # What pip installs benchsys from, unless the project's own requirements do.
  BENCHSYS_REQUIREMENT: @requirement@

defaults:
  run:
    working-directory: @folder@

jobs:
  post:
    if: >-
      github.event.workflow_run.event == 'pull_request'
      && github.event.workflow_run.conclusion != 'cancelled'
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          submodules: recursive
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install
        run: |
          @install@
      - uses: actions/download-artifact@v6
        with:
          name: benchsys-report
          path: ${{ runner.temp }}/benchsys
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
      - name: Post
        env:
          GITHUB_TOKEN: ${{ github.token }}
        # Exit code 1 is a finding, which the status reports.
        run: benchsys pr --post "$RUNNER_TEMP/benchsys/report.json" || [ $? -eq 1 ]
