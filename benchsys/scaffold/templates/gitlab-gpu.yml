# Measures a merge request's CUDA cases on a runner of yours that has the tag `gpu`, but never a
# fork's. A Docker runner needs `gpus = "all"` in its config.toml. .gitlab-ci.yml must include this
# file, beside .gitlab/benchsys.yml:
#   include: [{local: .gitlab/benchsys-gpu.yml}]
benchsys-gpu:
  extends: benchsys
  tags: [gpu]
  resource_group: benchsys-gpu
  rules:
    - if: >-
        $CI_PIPELINE_SOURCE == "merge_request_event"
        && $CI_MERGE_REQUEST_SOURCE_PROJECT_ID == $CI_MERGE_REQUEST_PROJECT_ID
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_OPEN_MERGE_REQUESTS && $CI_COMMIT_REF_PROTECTED != "true"
  script:
    - benchsys pr -k cuda --name gpu --no-post --save "$CI_PROJECT_DIR/benchsys-report.json"

benchsys-gpu-comment:
  extends: benchsys-comment
  needs: [benchsys-gpu]
  variables:
    BENCHSYS_NAME: gpu
