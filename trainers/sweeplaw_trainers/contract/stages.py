"""Runs whose settings change as they train.

Such a config holds the settings of its last stage, and under STAGES what was different in each earlier one.
That includes the budget, which counts from the start of the run.
"""

from sweeplaw_trainers.contract.runs import Config

STAGES = "earlier_stages"


def stages_of(config: Config) -> list[Config]:
    """For each stage, the config of the run that ends with it."""
    earlier = config.get(STAGES, [])
    return [*({**config, **own, STAGES: earlier[:number]} for number, own in enumerate(earlier)), config]
