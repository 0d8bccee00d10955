"""The manifest, as far as it can be checked without Kubernetes."""

from importlib.metadata import version
from pathlib import Path

import kubernetes_validate
import pytest
from ruamel.yaml import YAML

from sweeplaw.system.settings import Settings

CLUSTER, *OTHERS = YAML(typ="safe").load_all(Path(__file__).parents[2] / "deploy" / "kuberay.yaml")
GROUPS = [CLUSTER["spec"]["headGroupSpec"], *CLUSTER["spec"]["workerGroupSpecs"]]
PODS = [
    {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, **each["template"]} for each in GROUPS
]


@pytest.mark.parametrize("own", [*OTHERS, *PODS], ids=lambda it: it["kind"])
def test_each_object_and_pod_keeps_to_kubernetes_own_schema(own):
    kubernetes_validate.validate(own, "1.35", strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(own | {"spec": own["spec"] | {"misspelt": 1}}, "1.35", strict=True)


def test_the_server_is_told_of_this_cluster():
    [server] = OTHERS[1]["spec"]["template"]["spec"]["containers"]
    variables = {each["name"].removeprefix("SWEEPLAW_").lower(): each for each in server["env"]}
    assert variables.keys() - Settings.model_fields.keys() == {"host"}
    assert variables["ray_address"]["value"] == f"{CLUSTER['metadata']['name']}-head-svc:6379"
    secret = {"name": CLUSTER["spec"]["authOptions"]["secretName"], "key": "auth_token"}
    assert variables["cluster_token"]["valueFrom"] == {"secretKeyRef": secret}
    assert CLUSTER["spec"]["rayVersion"] == version("ray")
