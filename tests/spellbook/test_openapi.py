"""The OpenAPI document says what the API really sends and takes."""

import pytest
from django.test import Client
from ninja.openapi.schema import OpenAPISchema

from spellbook.api.urls import api


def test_no_two_enums_share_a_name(monkeypatch):
    """The later would replace the earlier. `InPlace` keeps them apart."""
    seen, add = {}, OpenAPISchema.add_schema_definitions

    def checking(document, definitions):
        for name, schema in definitions.items():
            assert seen.setdefault(name, schema.get("enum")) == schema.get("enum"), name
        add(document, definitions)

    monkeypatch.setattr(OpenAPISchema, "add_schema_definitions", checking)
    api.get_openapi_schema(path_prefix="/")
    assert "critical" in seen["Severity"]


def test_each_status_lists_its_own_values():
    schemas = api.get_openapi_schema(path_prefix="/")["components"]["schemas"]
    assert "Status" not in schemas
    statuses = [
        each.get("properties", {}).get("status", {}).get("enum") for each in schemas.values()
    ]
    assert ["open", "resolved", "closed"] in statuses
    assert any("learning" in values for values in filter(None, statuses))
    assert schemas["IncidentDraft"]["properties"]["title"]["minLength"] == 1


def test_every_operation_documents_its_refusals():
    for methods in api.get_openapi_schema(path_prefix="/")["paths"].values():
        assert all("default" in operation["responses"] for operation in methods.values())


@pytest.mark.parametrize(("depth", "is_refused"), [(20, False), (21, True), (200_000, True)])
def test_a_body_nested_past_the_limit_is_refused_for_that(world, depth, is_refused):
    body = '{"title":' + "[" * (depth - 1) + "]" * (depth - 1) + "}"
    client = Client(headers={"Authorization": f"Bearer {world.token()}"})
    reply = client.post("/api/v1/incidents", body, "application/json").json()
    assert reply["status"] == (400 if is_refused else 422)
    assert ("more than 20 levels deep" in reply["detail"]) == is_refused


def test_operations_are_named_for_what_they_do_and_no_two_alike():
    paths = api.get_openapi_schema(path_prefix="/")["paths"]
    ids = [each["operationId"] for methods in paths.values() for each in methods.values()]
    assert len(set(ids)) == len(ids)
    assert paths["/proposals/{id}"]["put"]["operationId"] == "revise_proposal"
