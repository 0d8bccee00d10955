"""OpenAPI for the bodies that we parse ourselves, since FastAPI reads neither YAML nor duplicate keys."""

from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from sweeplaw.searches import SEARCHES

_REFERENCE = "#/components/schemas/{model}"


def document_body(model: type[BaseModel], example: str) -> dict[str, Any]:
    """`openapi_extra` for an endpoint that takes `model` as YAML or JSON."""
    schema = {"$ref": _REFERENCE.format(model=model.__name__)}
    content = {
        "application/yaml": {"schema": schema, "example": example},
        "application/json": {"schema": schema},
    }
    return {"requestBody": {"required": True, "content": content}}


def publish_schemas(app: FastAPI, *models: type[BaseModel]) -> None:
    build = app.openapi

    def openapi() -> dict[str, Any]:
        document = build()
        _, schemas = models_json_schema([(model, "validation") for model in models], ref_template=_REFERENCE)
        document["components"]["schemas"].update(schemas["$defs"])
        document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        document["components"]["schemas"]["SweepSpec"]["properties"]["search"]["enum"] = list(SEARCHES)
        document["security"] = [{"token": []}]
        return document

    app.openapi = openapi  # type: ignore[method-assign]
