"""What the rules share: their parameters' types, and arithmetic with a coefficient that may be a tensor."""

from typing import TYPE_CHECKING, Annotated

from pydantic import Field

if TYPE_CHECKING:
    from torch import Tensor

_LARGEST = 1e30  # torch refuses a coefficient that float32 cannot hold.

Rate = Annotated[float, Field(ge=0, le=_LARGEST, description="Learning rate")]
Decay = Annotated[float, Field(ge=0, le=_LARGEST, description="L2 coefficient")]
Memory = Annotated[float, Field(ge=0, lt=1, description="Share of a running average that is kept")]
Epsilon = Annotated[float, Field(gt=0, le=_LARGEST, description="Keeps a denominator above 0")]


def add_scaled(target: "Tensor", term: "Tensor", coefficient: "float | Tensor", sign: int = 1) -> None:
    """target += sign · coefficient · term, in one pass over memory, or none for a coefficient of 0."""
    if not isinstance(coefficient, int | float):
        target.addcmul_(term, coefficient, value=sign)
    elif coefficient:
        target.add_(term, alpha=sign * coefficient)


def decayed(gradient: "Tensor", weight: "Tensor", weight_decay: "float | Tensor") -> "Tensor":
    """Not in place: autograd may hand two weights the same gradient."""
    if not isinstance(weight_decay, int | float):
        return gradient.addcmul(weight, weight_decay)
    return gradient.add(weight, alpha=weight_decay) if weight_decay else gradient


def average_squares(average: "Tensor", term: "Tensor", kept: "float | Tensor") -> None:
    if isinstance(kept, int | float):
        average.mul_(kept).addcmul_(term, term, value=1 - kept)
    else:
        average.lerp_(term * term, 1 - kept)
