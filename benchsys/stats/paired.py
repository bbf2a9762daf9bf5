"""Whether a variant really classifies worse than the reference, on the same samples."""

from dataclasses import dataclass

from scipy.special import bdtr, betaincinv

ALPHA = 0.01  # one-sided; it takes at least 7 lost samples and none gained


@dataclass(frozen=True)
class AccuracyLoss:
    observed: float
    at_least: float
    """A lower confidence bound. It is above 0 exactly when McNemar's exact test rejects."""
    p_value: float


def accuracy_loss(lost: int, gained: int, total: int) -> AccuracyLoss:
    """`lost`: the samples that only the reference got right. `gained`: only the variant."""
    differing = lost + gained
    share = float(betaincinv(lost, gained + 1, ALPHA)) if lost else 0.0  # Clopper and Pearson's
    return AccuracyLoss(
        observed=(lost - gained) / total,
        at_least=(2 * share - 1) * differing / total,
        p_value=float(bdtr(gained, differing, 0.5)) if differing else 1.0,
    )
