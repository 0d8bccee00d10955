"""Runs of the built-in trainer, which the engine trains in packs."""

from collections.abc import Collection, Sequence
from functools import cached_property, partial

from sweeplaw_trainers.catalog import SELECTORS, Parameters, packing
from sweeplaw_trainers.catalog.training import CONDITIONAL
from sweeplaw_trainers.contract.data import DataInfo, DataShape
from sweeplaw_trainers.contract.parameters import ConfigError
from sweeplaw_trainers.contract.registry import rule_of
from sweeplaw_trainers.contract.runs import Config
from sweeplaw_trainers.contract.stages import STAGES
from sweeplaw_trainers.contract.timeline import planned_steps
from sweeplaw_trainers.datasets import declared_info, load_dataset
from sweeplaw_trainers.measures import MEASURES, measures_of
from sweeplaw_trainers.models import deep
from sweeplaw_trainers.runners.base import Job, Runner, RunPlan
from sweeplaw_trainers.runners.versions import results_version
from sweeplaw_trainers.tasks import TASKS, task_of
from sweeplaw_trainers.tasks.base import SCALE_METRICS, counts_tokens


class PackedRunner(Runner):
    name, key, selectors, is_opaque = "packed", None, SELECTORS, False
    takes = ("measures", "keep", "keep.weights")

    def declared(self) -> Parameters:
        found = dict(self._inputs.catalog.training)
        for kind, names in self._choices.items():
            for name in names:
                found = self._inputs.catalog.entry(kind, name).parameters | found
        return found

    @cached_property
    def _optional(self) -> set[str]:
        """With several optimisers, say, one's own parameter simply does not apply to the others' runs."""
        of_components = self.declared().keys() - self._inputs.catalog.training.keys()
        return of_components | CONDITIONAL if len(self._choices["dataset"]) > 1 else of_components

    def _info(self, config: Config) -> DataInfo:
        return self._inputs.catalog.data_info(config, self._inputs.describe)

    def resolve(self, values: Config) -> Config:
        parameters = {name: value for name, value in values.items() if name not in ("measures", STAGES)}
        config = self._inputs.catalog.resolve(parameters, self._inputs.describe, self._optional)
        if STAGES in values:
            config[STAGES] = values[STAGES]
        if "measures" in values:
            config["measures"] = values["measures"]
            shape = self._info(config).shape.resized(config.get("image_size"))
            for name in measures_of(config):
                if self._inputs.catalog.models[str(config["model"])].loss or shape.layout.fields[1:]:
                    raise ConfigError("measures", "they need a model with one input and a built-in loss")
                if reason := _why_undefined(name, config, shape):
                    raise ConfigError("measures", f"{name} is not defined here: {reason}")
            if any(MEASURES[name].structural for name in measures_of(config)):
                self._inputs.check_structure(config, shape)
        return config

    def metrics(self, config: Config) -> Sequence[str]:
        info = self._info(config)
        splits = ["train", "val", "test"] if info.has_test else ["train", "val"]
        measured = [metric for name in measures_of(config) for metric in MEASURES[name].metrics]
        model, task = self._inputs.catalog.models[config["model"]], task_of(config, info.shape)
        own = [f"{split}_{name}" for split in splits for name in ("loss", *(model.metrics or ()))]
        usual = [] if model.loss == "returned" else task.metric_names(splits)
        return list(
            dict.fromkeys([*usual, *own, *(SCALE_METRICS if counts_tokens(config, task) else ()), *measured])
        )

    def _taken(self, config: Config) -> set[str]:
        """The parameters that go to the model, the dataset or a user's optimiser."""
        chosen = self._inputs.catalog.chosen(config)
        own = chosen["optimizer"].parameters if chosen["optimizer"].module else ()
        return {*chosen["model"].parameters, *chosen["dataset"].parameters, *own}

    def changeable(self, config: Config) -> Collection[str]:
        if not (rule := rule_of(config)):
            raise ConfigError("optimizer", "only a built-in optimiser's settings can change as a run trains")
        if config["schedule"] == "wsd" or packing.is_bound_to_its_length(config, self._taken(config)):
            raise ConfigError(
                "schedule",
                "a run in stages must not depend on its length: use no `wsd`, give `cosine` and `linear` "
                "a `horizon`, keep no best weights, and give the model no budget",
            )
        return rule.parameters.keys() - self._taken(config)

    def plan(self, config: Config) -> RunPlan:
        chosen, info = self._inputs.catalog.chosen(config), self._info(config)
        # Workers get most datasets as arrays, and need none of the code that made them.
        needed = (entry for kind, entry in chosen.items() if kind != "dataset" or info.is_read_on_workers)
        taken = self._taken(config)
        # A dataset that never changes is found by its name, and any other by its content.
        data_key = config["dataset"] if declared_info(config["dataset"]) else info.fingerprint
        return RunPlan(
            is_users=any(entry.module for entry in chosen.values()),
            modules=tuple(dict.fromkeys(entry.module for entry in needed if entry.module)) or None,
            version=results_version(config, info.shape.task) + info.fingerprint,
            pack_key=packing.pack_key(config, taken),
            lineage=packing.lineage(config, taken),
            steps=planned_steps(config),
            work=packing.work(config, info),
            memory=packing.memory(config, info),
            data_key="" if info.is_read_on_workers else data_key,
        )

    def caution(self, config: Config) -> str | None:
        return deep.caution(config) if config["model"] in deep.MODELS else None

    @staticmethod
    def train(job: Job) -> None:
        from sweeplaw_trainers.engine import train_pack

        config = job.runs[0].config
        data = job.data or partial(load_dataset, config["dataset"], job.data_folder, config)
        train_pack(job.runs, data, job.device, job.channel, None, job.allowance, job.plugins, job.is_fresh)


def _why_undefined(measure: str, config: Config, shape: DataShape) -> str | None:
    task = TASKS[shape.task]
    if MEASURES[measure].classifies and not task.classifies:
        return f"it needs a classification, and this is a {shape.task}"
    if measure == "jacobian" and task.reads_tokens:
        return "tokens have no derivative"
    if measure == "evidence" and (config["loss"] != "cross_entropy" or not config["weight_decay"]):
        return "it needs cross-entropy, and a weight_decay above 0 as its prior"
    return None
