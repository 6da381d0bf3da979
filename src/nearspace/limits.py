"""The stated limits on size."""

import os

MOST_ITEMS = 2**31 - 2  # ids are 32-bit inside an index


def result_budget() -> int:
    """The bytes that one result may take: 4 GiB, or NEARSPACE_RESULT_GIB."""
    return int(float(os.environ.get("NEARSPACE_RESULT_GIB", 4)) * 2**30)


def require_room(entries: int, bytes_each: int, advice: str, *, at_least: bool = False) -> None:
    """Refuse a result that would not fit the budget."""
    if entries > 1000 and entries * bytes_each > result_budget():
        raise ValueError(
            f"the result would hold {'at least ' * at_least}{entries:,} entries "
            f"({entries * bytes_each / 2**30:.3g} GiB), over the budget of "
            f"{result_budget() / 2**30:.3g} GiB: {advice}, or raise NEARSPACE_RESULT_GIB"
        )
