"""Libraries that are installed only with an extra."""

import importlib
from typing import Any


def extra(module: str, name: str) -> Any:
    """An optional library, or an error that says how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ImportError(f"this needs an extra: pip install 'nearspace[{name}]'") from None
