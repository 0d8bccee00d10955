"""Ways to choose a sweep's points. `base.py` has the contract."""

from pkgutil import resolve_name

from sweeplaw.core.errors import InvalidInput
from sweeplaw.planning.plan import Planner
from sweeplaw.searches.base import Search
from sweeplaw.searches.confirming import Confirming
from sweeplaw_trainers.contract.names import unknown_name

_CLASSES = {
    "grid": "grid:GridSearch",
    "random": "sampling:SamplingSearch",
    "sobol": "sampling:SamplingSearch",
    "tpe": "tpe:TpeSearch",
    "gp": "gp.search:GpSearch",
    "cmaes": "cmaes:CmaesSearch",
    "pbt": "pbt:PbtSearch",
    "law": "law:LawSearch",
    "scaling": "scaling:ScalingSearch",
}
SEARCHES: dict[str, type[Search]] = {
    name: resolve_name(f"{__name__}.{own}") for name, own in _CLASSES.items()
}


def make_search(planner: Planner) -> Search:
    spec = planner.spec
    if spec.search not in SEARCHES:
        raise InvalidInput("search", unknown_name("search", spec.search, SEARCHES))
    for key in sorted({key for search in SEARCHES.values() for key in search.keys}):
        if getattr(spec, key) and key not in SEARCHES[spec.search].keys:
            takers = " or ".join(name for name, search in SEARCHES.items() if key in search.keys)
            raise InvalidInput(
                key, f"`search: {spec.search}` does not take it; remove it, or choose {takers}"
            )
    search = SEARCHES[spec.search](planner)
    return Confirming(planner, search, spec.confirm) if spec.confirm else search
