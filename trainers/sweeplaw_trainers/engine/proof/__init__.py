"""The evidence that a user's model needs to take the fast path.

One real step of the plain loop is watched. If it leaves every Python object as it was, reads no tensor's
values and calls nothing whose answer could differ next time, then each later step runs the same operators,
and so does each step of another run whose objects are equal. What is not known to be harmless is refused.
"""

from sweeplaw_trainers.engine.proof.structure import fingerprint, unprovable
from sweeplaw_trainers.engine.proof.watching import Watch

__all__ = ["Watch", "fingerprint", "unprovable"]
