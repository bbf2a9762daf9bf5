"""Where a night's alerts are delivered."""

from collections.abc import Sequence
from pathlib import Path

from benchsys.errors import UnfinishedError
from benchsys.report import posting, webhook
from benchsys.report.digest import digest
from benchsys.settings import Project
from benchsys.spec.alert import Alert
from benchsys.spec.delivery import DIGEST, WEBHOOK, Channel, Receipt
from benchsys.spec.result import Outcome


def channels_for(
    project: Project,
    url: str | None,
    path: Path | None,
    sweeps: Sequence[Outcome] = (),
    problems: Sequence[str] = (),
) -> dict[str, Channel]:
    """`sweeps` and `problems` may be filled in later: the digest tells of them."""
    settings, target = project.settings, path or project.root / project.settings.digest

    def write(new: Sequence[Alert], standing: Sequence[Alert], receipt: Receipt) -> None:
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            text = digest(settings, new, standing, sweeps[-1] if sweeps else None, problems)
            target.write_text(text, encoding="utf-8")
        except OSError as error:
            raise UnfinishedError(f"cannot write {target}: {error.strerror}") from None

    def post(new: Sequence[Alert], standing: Sequence[Alert], receipt: Receipt) -> None:
        if new and address:
            posting.post(address, webhook.message(settings, new), receipt)

    if address := url or settings.webhook:
        webhook.check_address(address)
    return {DIGEST: write, **({WEBHOOK: post} if address else {})}
