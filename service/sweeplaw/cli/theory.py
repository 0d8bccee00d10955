"""The command that needs no sweep and no server."""

from typing import Annotated

from sweeplaw.cli import options
from sweeplaw.cli.inputs import given
from sweeplaw.cli.options import option


def mean_field(
    activation: Annotated[str | None, option("activation", "tanh, relu or erf")] = None,
    bias_variance: Annotated[float | None, option("bias-variance", "σb²")] = None,
    weight_variance: Annotated[str | None, option("weight-variance", "σw²; critical by default")] = None,
    spread: Annotated[float | None, option("spread", "Of a 3×3 kernel's variance, from 0 to 1")] = None,
    profile: Annotated[str | None, option("profile", "A 1-D kernel's variances, as 0.1,0.8,0.1")] = None,
    size: Annotated[int | None, option("size", "The image's side")] = None,
    json: options.Json = False,
) -> None:
    """Predict how deep a random network can be trained."""
    asked = given(**locals())
    del asked["json"]

    from sweeplaw.analysis.mean_field import describe_mean_field
    from sweeplaw.cli import output
    from sweeplaw.figures.tables import theory_table
    from sweeplaw.spec.options import MeanFieldOptions

    theory = describe_mean_field(MeanFieldOptions.read(asked))
    output.show(theory, json, lambda _: output.show_parts(theory, [theory_table(theory)], [theory.summary]))
