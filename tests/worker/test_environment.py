"""Which environment variables users' code gets."""

import pytest

from benchsys.worker.environment import without_secrets

from support.in_process import InProcess

SECRET = """
OPENAI_API_KEY WANDB_API_KEY SERVICE_APIKEY openai_api_key AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY
SSH_PRIVATE_KEY GITHUB_TOKEN CI_JOB_JWT_V2 CI_REPOSITORY_URL PGPASSWORD GPG_PASSPHRASE GH_PAT
TEST_DATABASE_URL SENTRY_DSN GOOGLE_APPLICATION_CREDENTIALS BENCHSYS_DB BENCHSYS_WEBHOOK
""".split()
PLAIN = """
PATH PWD CPATH TOKENIZERS_PARALLELISM MAX_TOKENS CACHE_KEY KEYBOARD MONKEY ONEAPI_ROOT HF_HOME
CUDA_VISIBLE_DEVICES TORCH_COMPAT
""".split()


def test_only_secrets_are_removed():
    assert [*without_secrets(dict.fromkeys([*SECRET, *PLAIN], "text"))] == PLAIN


def test_the_setting_lets_a_variable_through_to_jobs_and_builds(project):
    project.env |= {"MY_API_KEY": "needed", "OTHER_API_KEY": "private"}
    project.write(
        "benchsys.toml", 'pass_env = ["MY_API_KEY", "UNSET"]\nbuild = "echo $MY_API_KEY > built"'
    )
    project.write(
        "jobs/job.py",
        """
        import os, benchsys
        assert os.environ["MY_API_KEY"] == open("built").read().strip() == "needed"
        assert not {"OTHER_API_KEY", "UNSET"} & set(os.environ)
        benchsys.benchmark(name="a")(lambda: None)
        """,
    )
    done = InProcess(project).json("check")
    assert done.code == 0, done


@pytest.mark.parametrize("name", ["BENCHSYS_DB", "HF_*", "A=1"])
def test_what_cannot_be_passed_is_refused(project, name):
    project.write("benchsys.toml", f'pass_env = "{name}"')
    assert InProcess(project).cli("check").refused("pass_env")
