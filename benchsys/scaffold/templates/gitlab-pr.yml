# Add this to .gitlab-ci.yml:
#   include: [{local: .gitlab/benchsys.yml}]
# For comments, add the variable GITLAB_TOKEN (api scope, masked) with the environment scope
# `benchsys`. Then only the second job sees it, and that one never runs for a fork.
.benchsys:
  image: python:3.12
  variables:
    GIT_DEPTH: "0"
    GIT_SUBMODULE_STRATEGY: recursive
    BENCHSYS_FOLDER: @folder@
    # What pip installs benchsys from, unless the project's own requirements do.
    BENCHSYS_REQUIREMENT: @requirement@
  before_script:
    - |
      cd "$BENCHSYS_FOLDER"
      @install@

benchsys:
  extends: .benchsys
  interruptible: true
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - benchsys pr --no-post --save "$CI_PROJECT_DIR/benchsys-report.json"
  artifacts:
    when: always
    paths: [benchsys-report.json]

benchsys-comment:
  extends: .benchsys
  needs: [benchsys]
  environment:
    name: benchsys
    action: access
  rules:
    - if: >-
        $CI_PIPELINE_SOURCE == "merge_request_event"
        && $CI_MERGE_REQUEST_SOURCE_PROJECT_ID == $CI_MERGE_REQUEST_PROJECT_ID
      when: always
  script:
    # Exit code 1 is a finding, which the status reports.
    - benchsys pr --post "$CI_PROJECT_DIR/benchsys-report.json" || [ $? -eq 1 ]
