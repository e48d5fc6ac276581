import dataclasses

import pytest
from fastapi import FastAPI

from crosscam.archive.people import PersonSummary
from crosscam_workers.console.people_routes import router
from crosscam_workers.services.edit_service import ErasureResult


@pytest.mark.parametrize(
    ("method", "path", "result_class"),
    [("get", "/people", PersonSummary), ("delete", "/people/{identity}", ErasureResult)],
)
def test_openapi_types_every_response_field(method, path, result_class):
    app = FastAPI()
    app.include_router(router)
    openapi = app.openapi()
    schema = openapi["paths"][path][method]["responses"]["200"]["content"]["application/json"]["schema"]
    definition = openapi["components"]["schemas"][schema.get("items", schema)["$ref"].rpartition("/")[2]]
    expected = list(result_class(*dataclasses.fields(result_class)).to_dict())
    assert [name for name, field in definition["properties"].items() if "type" in field] == expected
