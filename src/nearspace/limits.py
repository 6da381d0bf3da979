"""The stated limits on size."""

import os
import re

MOST_ITEMS = 2**31 - 2  # ids are 32-bit inside an index
LEAST_MEMORY = 32 * 10**6  # the smallest budget for an index that is larger than memory


def require_room(entries: int, bytes_each: int, advice: str, *, at_least: bool = False) -> None:
    """Refuse a result of over 4 GiB, or over NEARSPACE_RESULT_GIB."""
    size = entries * bytes_each / 2**30
    if entries > 1000 and size > (budget := float(os.environ.get("NEARSPACE_RESULT_GIB", 4))):
        raise ValueError(
            f"the result would hold {'at least ' * at_least}{entries:,} entries ({size:.3g} GiB), "
            f"over the budget of {budget:.3g} GiB: {advice}, or raise NEARSPACE_RESULT_GIB"
        )


def memory_budget(given: int | str) -> int:
    """Bytes, from their number or from text such as "2GB" or "512 MiB"."""
    found = re.fullmatch(r"(\d{1,20}\.?\d*) *(?:([kmgt])(i?))?b?", str(given).strip().lower())
    if not found:
        raise ValueError(f"cannot read the memory budget {given!r:.40}: write it like 2GB")
    unit = (1024 if found[3] else 1000) ** " kmgt".index(found[2] or " ")
    if (budget := int(float(found[1]) * unit)) < LEAST_MEMORY:
        raise ValueError(f"a memory budget must be at least {LEAST_MEMORY // 10**6}MB, not {given}")
    return budget
