"""Posting to a webhook from a process of its own, which outlives a command that is killed.

A webhook cannot be asked what it has received. Only whoever waits for its answer can tell.
"""

import json
import signal
import subprocess
import sys
from pathlib import Path

import httpx

from benchsys.errors import UnfinishedError
from benchsys.spec.delivery import POST_SECONDS, Receipt

_NEVER_SENT = httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError
_GATEWAY_GAVE_UP = 502, 504


def post(url: str, text: str, receipt: Receipt) -> None:
    """The address is a secret, so it is not on the command line."""
    poster = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        start_new_session=True,
    )
    failure, _ = poster.communicate(json.dumps([url, text, str(receipt.stem)]))
    if poster.returncode and not receipt.arrived:
        raise UnfinishedError(f"the webhook {failure or 'gave no answer'}")


def _attempt(url: str, text: str, receipt: Receipt) -> str:
    """What went wrong, if anything."""
    try:
        reply = httpx.post(url, json={"text": text}, timeout=POST_SECONDS)
    except _NEVER_SENT as error:
        receipt.write(arrived=False)
        return f"cannot be reached ({type(error).__name__})"
    except Exception as error:  # also a proxy or a certificate that the environment names wrongly
        return f"gave no answer ({type(error).__name__})"
    if reply.status_code not in _GATEWAY_GAVE_UP:
        receipt.write(reply.is_success)
    return "" if reply.is_success else f"answered {reply.status_code} {reply.reason_phrase}"


if __name__ == "__main__":
    signal.alarm(POST_SECONDS + 5)  # httpx's time-out is for each step of a request
    address, message, stem = json.load(sys.stdin)
    went_wrong = _attempt(address, message, Receipt(Path(stem)))
    print(went_wrong, end="")
    sys.exit(bool(went_wrong))
