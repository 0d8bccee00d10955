"""How the service is doing, and what it offers."""

from typing import Annotated

from fastapi import APIRouter, Query

from sweeplaw.actions import service
from sweeplaw.analysis.mean_field import MeanField, describe_mean_field
from sweeplaw.records import Cluster, Health
from sweeplaw.spec.options import MeanFieldOptions
from sweeplaw.studies import bundled_studies
from sweeplaw.web.dependencies import Caller
from sweeplaw_trainers.catalog import Catalog

router = APIRouter(tags=["service"])


@router.get("/health")
def health(caller: Caller) -> Health:
    """200 once sweeps are accepted."""
    return service.health(caller)


@router.get("/cluster")
def cluster(caller: Caller) -> Cluster:
    """The nodes and their load."""
    return service.get_cluster(caller)


@router.post("/nodes/{node}/drain", status_code=204)
def drain_node(caller: Caller, node: str) -> None:
    """For the administrator. It gets no more work, and its runs move at their next checkpoint."""
    service.drain_node(caller, node)


@router.post("/nodes/{node}/undrain", status_code=204)
def undrain_node(caller: Caller, node: str) -> None:
    """For the administrator."""
    service.drain_node(caller, node, is_drained=False)


@router.get("/catalog")
def catalog(caller: Caller) -> Catalog:
    """Everything registered, with its parameters, and the plugins that failed to import."""
    return service.get_catalog(caller)


@router.get("/studies")
def studies() -> dict[str, str]:
    """Each bundled study's spec, by its name."""
    return bundled_studies()


@router.get("/theory/mean-field")
def mean_field(options: Annotated[MeanFieldOptions, Query()]) -> MeanField:
    """Fixed points, the critical line, depth scales and the trainable depth of a wide random network."""
    return describe_mean_field(options)
