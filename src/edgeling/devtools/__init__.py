"""Looking into a program: what it holds, how fast it is, and whether it is right.

`bundle` and `record` take what `edgeling.export` returned. `verify` needs no torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .bundling import Bundle, Case, bundle
    from .deployment import Deployment, deploy
    from .recording import record
    from .verification import Verdict, verify

__all__ = ["Bundle", "Case", "Deployment", "Verdict", "bundle", "deploy", "record", "verify"]
_MODULES = {"record": "recording", "verify": "verification", "Verdict": "verification"}
_MODULES |= dict.fromkeys(("Deployment", "deploy"), "deployment")


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES.get(name, 'bundling')}"), name)
