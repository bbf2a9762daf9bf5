# .gitlab-ci.yml must include this file:
#   include: [{local: .gitlab/benchsys.yml}]
# Its jobs are in the stage `test`. For comments, add the variable GITLAB_TOKEN (api scope, masked,
# not protected) with the environment scope `benchsys`. Then only the second job sees it, and that
# one never runs for a fork. Without it, the first job still fails on a finding.

# One pipeline for each push. Without this, your other jobs would run in a branch pipeline beside
# the merge request's, and only one of the two would gate the merge. `workflow: rules` in
# .gitlab-ci.yml replace these.
workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH && $CI_OPEN_MERGE_REQUESTS && $CI_COMMIT_REF_PROTECTED != "true"
      when: never
    - when: always

.benchsys:
  image: @image@
  variables:
    GIT_DEPTH: "0"
    GIT_SUBMODULE_STRATEGY: recursive
    PIP_CACHE_DIR: $CI_PROJECT_DIR/.pip-cache
    BENCHSYS_FOLDER: @folder@
    # What pip installs benchsys from, unless the project's own requirements list it.
    BENCHSYS_REQUIREMENT: @requirement@
    BENCHSYS_INSTALL: measure
    BENCHSYS_NAME: ""
  cache:
    key: $CI_JOB_NAME_SLUG
    paths: [.pip-cache]
    when: always
  before_script:
    - cd "$BENCHSYS_FOLDER"
    - python "$CI_PROJECT_DIR/.gitlab/benchsys_install.py" "$BENCHSYS_INSTALL"

benchsys:
  extends: .benchsys
  interruptible: true
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    # For a project whose own workflow runs branch pipelines for its merge requests.
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_OPEN_MERGE_REQUESTS && $CI_COMMIT_REF_PROTECTED != "true"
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
  variables:
    BENCHSYS_INSTALL: post
  cache: [] # other merge requests' code could have written to it
  rules:
    - if: >-
        $CI_PIPELINE_SOURCE == "merge_request_event"
        && $CI_MERGE_REQUEST_SOURCE_PROJECT_ID == $CI_MERGE_REQUEST_PROJECT_ID
      when: always
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_OPEN_MERGE_REQUESTS && $CI_COMMIT_REF_PROTECTED != "true"
      when: always
  script:
    # Exit code 1 is a finding, which the status reports.
    - benchsys pr --name "$BENCHSYS_NAME" --post "$CI_PROJECT_DIR/benchsys-report.json" || [ $? -eq 1 ]
