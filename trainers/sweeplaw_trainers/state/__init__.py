"""What users' Python objects hold: to tell whether it has changed, and to carry it to another process.

Modules, classes and functions of installed libraries are taken to hold nothing that a result depends on.
"""

from sweeplaw_trainers.state.graph import State
from sweeplaw_trainers.state.saving import CannotRestore, CannotSave, check_readable, restore, save

__all__ = ["CannotRestore", "CannotSave", "State", "check_readable", "restore", "save"]
