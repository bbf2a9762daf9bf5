"""What Ray itself reads from the environment in which we start it. No Ray is started."""

import subprocess
import sys

from benchsys.cluster.loopback import private_home, ray_environment

ASK_RAY = """
from ray._common.usage.usage_lib import _usage_stats_report_url
from ray._private.authentication.authentication_utils import is_token_auth_enabled
from ray._private.services import get_node_ip_address

print([_usage_stats_report_url(), is_token_auth_enabled(), get_node_ip_address()])
"""


def test_ray_has_nowhere_to_report_to_and_asks_for_a_token(monkeypatch):
    monkeypatch.setenv("RAY_AUTH_MODE", "disabled")
    with private_home() as home, ray_environment(home):
        said = subprocess.check_output([sys.executable, "-P", "-c", ASK_RAY], text=True)
    assert said == "['', True, '127.0.0.1']\n"
