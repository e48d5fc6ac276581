"""Site files, recipes and the HTTP API, from their JSON schemas."""

import json
from unittest.mock import Mock

import pytest
from fastapi.testclient import TestClient

from crosscam.config.site import Site
from crosscam.training.recipe import Recipe
from crosscam_workers.console.server import create_app


def describe_schema(schema, path, definitions):
    if reference := schema.get("$ref"):
        name = reference.rpartition("/")[2]
        yield from describe_schema(definitions[name], path, definitions | {name: {}})  # {} ends a recursive schema
    for value in schema.get("enum", [schema["const"]] if "const" in schema else []):
        yield f"{path} = {json.dumps(value)}"
    for key, child in schema.get("properties", {}).items():
        yield f"{path}.{key}" + (" (required)" if key in schema.get("required", ()) else "")
        yield from describe_schema(child, f"{path}.{key}", definitions)
    for child in (*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ())):
        yield from describe_schema(child, path, definitions)
    for child in (schema.get("items"), schema.get("additionalProperties"), *schema.get("prefixItems", ())):
        if isinstance(child, dict):
            yield from describe_schema(child, f"{path}[]", definitions)


@pytest.mark.parametrize(("name", "model"), [("site", Site), ("recipe", Recipe)])
def test_yaml_keys_match_snapshot(name, model, assert_snapshot):
    schema = model.model_json_schema()
    definitions = schema["$defs"] | {"Source": {}}  # a source is written as one string, so its fields are internal
    assert_snapshot(f"{name}_keys", describe_schema(schema, name, definitions))


def describe_routes(openapi):
    definitions = openapi["components"]["schemas"]
    for path, operations in openapi["paths"].items():
        for method, operation in operations.items():
            yield (route := f"{path} {method.upper()}")
            for parameter in operation.get("parameters", ()):
                label = f"{route} {parameter['in']}.{parameter['name']}"
                yield label + (" (required)" if parameter["required"] else "")
                yield from describe_schema(parameter["schema"], label, definitions)
            for content in operation.get("requestBody", {}).get("content", {}).values():
                yield from describe_schema(content["schema"], f"{route} body", definitions)


def test_http_routes_match_snapshot(assert_snapshot):
    client = TestClient(create_app(Mock(), "token", ["testserver"]), headers={"Authorization": "Bearer token"})
    assert_snapshot("http_routes", describe_routes(client.get("/api/openapi.json").raise_for_status().json()))
