# Create a pipeline schedule. .gitlab-ci.yml must include this file, beside .gitlab/benchsys.yml:
#   include: [{local: .gitlab/benchsys-nightly.yml}]
# It needs two protected variables: BENCHSYS_DB, a database that outlives the job, and
# BENCHSYS_WEBHOOK. Give it a runner whose hardware is the same every night.
benchsys-nightly:
  extends: .benchsys
  resource_group: benchsys-nightly
  timeout: 6h
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  script:
    - python -m pip install "psycopg[binary]"
    - benchsys nightly --db "${BENCHSYS_DB:?add this variable}" --digest "$CI_PROJECT_DIR/digest.md"
  artifacts:
    when: always
    paths: [digest.md]
