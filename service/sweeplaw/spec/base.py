"""What all parts of a spec share: no unknown keys, and errors that name the field."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from sweeplaw.core.errors import invalid_input
from sweeplaw_trainers.contract.names import unknown_name


class SpecPart(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _suggest_known_keys(cls, data: object) -> object:
        if isinstance(data, dict):
            for key in data:
                if key not in cls.model_fields:
                    raise ValueError(unknown_name("key", key, cls.model_fields))
        return data

    @classmethod
    def read(cls, document: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(document)
        except ValidationError as error:
            raise invalid_input(error.errors()[0]) from None
