"""Hyperparameter sweeps that return the law, not just a winner."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sweeplaw.client import Client
    from sweeplaw.core.errors import SweeplawError
    from sweeplaw.web.server import embedded

__all__ = ["Client", "SweeplawError", "embedded"]
_MODULES = {"Client": "client", "SweeplawError": "core.errors", "embedded": "web.server"}


def __getattr__(name: str) -> Any:
    """Imported when first asked for, so that the command line starts at once."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
