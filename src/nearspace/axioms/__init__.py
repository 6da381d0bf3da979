"""Check the axioms on data, and repair those that fail. `nearspace.metrics` exports these names."""

from nearspace.axioms.checking import Report, check
from nearspace.axioms.repair import Classes, closure, snowflake_power, zero_classes

__all__ = ["Classes", "Report", "check", "closure", "snowflake_power", "zero_classes"]
