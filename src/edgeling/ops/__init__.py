"""Operator declarations. The build imports this package alone, so it needs nothing but the standard library."""

import importlib
import pkgutil

from .dtypes import DType
from .registry import OPERATORS
from .schema import REQUIRED, Argument, Kind, Operator, Trait, parse

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

__all__ = ["OPERATORS", "REQUIRED", "Argument", "DType", "Kind", "Operator", "Trait", "parse"]
