import re

import pytest

from tests.support.sweeps import small_spec, submit


@pytest.fixture
def database_url():
    return None


def test_every_route_accepts_only_its_declared_input(api):
    schema = api.get("http://127.0.0.1/openapi.json").json()
    assert len(schema["paths"]) > 40
    for path, operations in schema["paths"].items():
        url = "http://127.0.0.1" + re.sub(r"\{\w+\}", "missing", path)
        for method, operation in operations.items():
            parameters = operation.get("parameters", [])
            declared = {parameter["name"]: "1" for parameter in parameters if parameter["in"] == "query"}
            # The first undeclared name is reported, so all of `declared` were accepted.
            response = api.request(method, url, params=declared | {"typo": "1"})
            assert (response.status_code, response.json()["field"]) == (422, "typo"), (method, path)

            content = operation.get("requestBody", {}).get("content")
            if content is None:
                response = api.request(method, url, json={"typo": 1})
                assert (response.status_code, response.json()["field"]) == (422, "typo"), (method, path)
            elif "application/json" in content:
                model_name = content["application/json"]["schema"]["$ref"].rpartition("/")[2]
                assert schema["components"]["schemas"][model_name]["additionalProperties"] is False, path


def test_rejected_request_has_no_effect(api):
    url = f"/sweeps/{submit(api, small_spec())}"
    for arguments in (
        {"params": {"run": "abc"}},
        {"json": {"run": "abc"}},
        {"json": ["run"]},
        {"data": {"run": "abc"}},
        {"content": b"run: abc"},
        {"content": b"run\xff"},
    ):
        for response in (api.post(f"{url}/cancel", **arguments), api.request("DELETE", url, **arguments)):
            assert response.status_code == 422
            assert "run" in response.json()["detail"]
    assert api.get(url).json()["state"] == "queued"
    assert "did you mean 'state'" in api.get(f"{url}/runs?status=failed").json()["detail"]
    assert api.get(f"http://127.0.0.1{url}?tab=runs&run=abc").status_code == 200
    assert api.post(f"{url}/cancel", json={}).json()["state"] == "cancelled"
