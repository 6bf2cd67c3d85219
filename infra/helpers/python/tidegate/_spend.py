"""What one run has cost, and how much of a budget is left for it."""

import decimal
import math
import threading
from decimal import Decimal

# The gate refuses a heartbeat that reports more.
LARGEST_TOTAL = 10_000_000
MILLIONTH = Decimal("0.000001")
# The app may have changed its thread's own precision, or have it trap rounding.
_sums = decimal.Context(prec=40, rounding=decimal.ROUND_HALF_UP, traps=[])


class Spend:
    """Its sum is far finer than what the gate is told, so that a token's price still adds up."""

    def __init__(self, budget_left: float | None = None) -> None:
        self._lock = threading.Lock()
        self._sum = Decimal(0)
        self.heard(Decimal(0), budget_left)

    def add(self, amount: float | Decimal) -> None:
        if isinstance(amount, bool) or not isinstance(amount, int | float | Decimal):
            raise TypeError(f"a cost must be a number, not of type {type(amount).__name__}")
        exact = _as_written(amount)
        if not exact.is_finite() or exact < 0:
            raise ValueError(f"a cost must be finite and 0 or more, not {exact}")
        with self._lock:
            if (total := _sums.add(self._sum, exact)) > LARGEST_TOTAL:
                raise ValueError("a run's cost may be at most 10,000,000 in all")
            self._sum = total

    @property
    def total(self) -> Decimal:
        return _sums.quantize(self._sum, MILLIONTH)

    @property
    def left(self) -> float | None:
        ceiling = self._ceiling
        return None if ceiling is None else max(0.0, float(_sums.subtract(ceiling, self.total)))

    @property
    def is_report_due(self) -> bool:
        """Whether the gate should be told now, and not at the next heartbeat."""
        return self.left == 0 and self.total > self._reported

    def heard(self, reported: Decimal, left: float | None) -> None:
        """Note the total that a request carried, and what its answer said is left beyond that."""
        self._ceiling = None if left is None else _sums.add(reported, _as_written(left))
        self._reported = reported


def budget_in(value: object) -> float | None:
    """Read what a body or a header says is left. Anything but a number means no budget."""
    try:
        left = float(str(value))
    except ValueError:
        return None
    return left if math.isfinite(left) else None


def _as_written(amount: float | Decimal) -> Decimal:
    """A float goes by the digits that it prints as, so 0.1 is exactly a tenth."""
    return Decimal(repr(float(amount)) if isinstance(amount, float) else amount)
