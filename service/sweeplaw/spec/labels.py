"""What may change about a stored sweep without a change to its runs, and how sweeps are found by it."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from sweeplaw.core import limits
from sweeplaw.spec.base import SpecPart
from sweeplaw.spec.objectives import Objective
from sweeplaw.spec.programs import Patterns
from sweeplaw.spec.scalars import Count, Lines, Text


def _tags(given: object) -> object:
    """A list, or text with commas. YAML reads a tag such as 2027 as a number."""
    items = given if isinstance(given, list) else [] if given is None else [given]
    if not all(type(item) in (str, int, float) for item in items):
        raise ValueError("must be a list of words")
    return [tag for item in items for part in str(item).split(",") if (tag := part.strip())]


def _distinct(tags: list[str]) -> list[str]:
    return list({tag.casefold(): tag for tag in tags}.values())


Tags = Annotated[list[Text], Field(max_length=limits.TAGS), AfterValidator(_distinct), BeforeValidator(_tags)]
Note = Annotated[
    Lines, Field(max_length=limits.NOTE_CHARS), BeforeValidator(lambda it: "" if it is None else it)
]
Priority = Annotated[int, Field(ge=-limits.PRIORITY, le=limits.PRIORITY)]
LABELS = frozenset({"name", "tags", "note", "priority"})


class SweepChanges(SpecPart):
    """What is left out stays as it is."""

    name: Text = "sweep"
    tags: Tags = Field(default_factory=list)
    """In place of those that it has."""
    note: Note = ""
    priority: Priority = 0
    max_workers: Count | None = None
    """Null lifts the limit."""
    objective: Objective | None = None
    metrics: Patterns = Field(default_factory=dict)
    """In place of those that it has. For both keys, programs' stored logs are parsed again."""

    @property
    def corrects_metrics(self) -> bool:
        return self.objective is not None or "metrics" in self.model_fields_set

    def applied_to(self, spec: Mapping[str, Any]) -> dict[str, Any]:
        changes = self.model_dump(exclude_unset=True, exclude={"objective"})
        if self.objective:
            # The point stays unless it is given.
            changes["objective"] = spec["objective"] | self.objective.model_dump(exclude_unset=True)
        if "max_workers" in changes:
            changes["resources"] = spec.get("resources", {}) | {"max_workers": changes.pop("max_workers")}
        return {**spec, **changes}


class SweepFilter(SpecPart):
    """Letter case counts for nothing."""

    name: str = ""
    """Any part of one."""
    owner: str = ""
    tag: Tags = Field(default_factory=list)
    """A sweep must have each."""
    text: Annotated[str, Field(max_length=limits.TEXT_CHARS)] = ""
    """Words, each of which is somewhere in the id, the name, the owner, the tags or the note."""

    def admits(self, sweep_id: str, owner: str, spec: Mapping[str, Any]) -> bool:
        tags = [tag.casefold() for tag in spec.get("tags", ())]
        whole = " ".join([sweep_id, owner, spec["name"], spec.get("note", ""), *tags]).casefold()
        return (
            self.name.casefold() in spec["name"].casefold()
            and self.owner.strip().casefold() in ("", owner.casefold())
            and all(tag.casefold() in tags for tag in self.tag)
            and all(word in whole for word in self.text.casefold().split())
        )


class UserName(SpecPart):
    name: Annotated[Text, Field(pattern=r"^\w([\w .@+'-]*[\w.])?$")]
