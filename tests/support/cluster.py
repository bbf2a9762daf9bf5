"""A real multi-node Ray cluster on loopback, held by a process of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock


class Cluster:
    """The head takes no cases. A node's processes see its name as TEST_NODE."""

    def __init__(self, folder, env=None):
        self._folder = Path(folder)
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"BENCHSYS_CLAIMS": str(self._folder / "claims")} | (env or {}),
        )
        self.address, token = self._reply()
        self.env = {"RAY_ADDRESS": self.address, "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token}

    def _reply(self):
        return json.loads(
            next(line for line in self._process.stdout if line.startswith("reply "))[6:]
        )

    def _ask(self, *request):
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return self._reply()

    def add(self, name, env=None, cache=None, **options):
        """With another node's `cache`, it need not import torch to describe itself."""
        own = {"TEST_NODE": name, "XDG_CACHE_HOME": str(self._folder / (cache or name))}
        self._ask("add", name, own | (env or {}), {"num_cpus": 1} | options)

    def kill(self, name):
        self._ask("kill", name)

    def demands(self):
        """What the autoscaler is shown: the resources and labels of the tasks that wait."""
        return self._ask("demands", None)

    def close(self):
        self._process.communicate(timeout=120)


def _demands(address):
    from ray._raylet import GcsClient
    from ray.autoscaler.v2.sdk import get_cluster_resource_state

    return [
        dict(waiting.request.resources_bundle)
        | {
            constraint.label_key: constraint.label_values[0]
            for selector in waiting.request.label_selectors
            for constraint in selector.label_constraints
        }
        for waiting in get_cluster_resource_state(GcsClient(address)).pending_resource_requests
    ]


def hold():
    from benchsys.cluster.loopback import private_home, ray_environment

    with private_home() as home, ray_environment(home):
        import ray.cluster_utils

        small = {"object_store_memory": 100 << 20, "include_log_monitor": False}
        head = {"num_cpus": 0, "include_dashboard": False, **small}
        cluster = ray.cluster_utils.Cluster(initialize_head=True, head_node_args=head)
        try:
            nodes = {}
            print(
                "reply",
                json.dumps([cluster.address, (home / ".ray/auth_token").read_text()]),
                flush=True,
            )
            for line in sys.stdin:
                verb, name, *rest = json.loads(line)
                reply = None
                if verb == "demands":
                    reply = _demands(cluster.address)
                elif verb == "add":
                    with mock.patch.dict(os.environ, rest[0]):
                        nodes[name] = cluster.add_node(node_name=name, **small, **rest[1])
                else:
                    cluster.remove_node(nodes.pop(name), allow_graceful=False)
                print("reply", json.dumps(reply), flush=True)
        finally:
            cluster.shutdown()


if __name__ == "__main__":
    hold()
