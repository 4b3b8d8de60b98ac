"""The client for Apicurio, against a stand-in that answers in the shapes of Apicurio 2.3.1."""

import json

import pytest
from aiohttp import web

from gateway.registry.connect import open_external
from gateway.registry.interface import RegistryUnavailable
from gateway.schema.identifiers import NativeId
from tests.registry.support import record, serving

MONEY, LINE = record("Money", units="long"), record("Line", price="Money")
OWN, COMPATIBLE = "/apis/registry/v2", "/apis/ccompat/v6"
GLOBAL, CONTENT = NativeId("Apicurio global ID", 7), NativeId("Apicurio content ID", 7)


def missing(name):
    return 404, {"error_code": 404, "message": "", "name": name}


@pytest.fixture
def answers():
    return {
        f"{OWN}/ids/globalIds/7": LINE,
        f"{OWN}/ids/globalIds/7/references": [{"artifactId": "a/money", "version": "1", "name": "Money"}],
        f"{OWN}/search/artifacts?globalId=7&limit=1": {"artifacts": [{"type": "AVRO"}]},
        f"{OWN}/groups/default/artifacts/a%2Fmoney/versions/1": MONEY,
        f"{OWN}/groups/default/artifacts/a%2Fmoney/versions/1/references": [],
        f"{OWN}/ids/contentIds/7": '{"type":"string"}',
        f"{OWN}/ids/contentIds/7/references": [],
        f"{OWN}/search/artifacts?contentId=7&limit=1": {"artifacts": [{"type": "JSON"}]},
        f"{COMPATIBLE}/subjects/money": {"id": 3, "version": 2, "schema": MONEY},
        f"{COMPATIBLE}/config/money": {"compatibilityLevel": "FULL"},
        f"{OWN}/groups/default/artifacts/money/versions/2/meta": {"globalId": 9, "contentId": 3},
    }


@pytest.fixture
def connect(answers, tmp_path):
    async def reply(request):
        found = answers.get(request.raw_path, missing("NotFoundException"))
        status, body = found if isinstance(found, tuple) else (200, found)
        return web.Response(status=status, text=body if isinstance(body, str) else json.dumps(body))

    app = web.Application()
    app.router.add_route("*", "/{rest:.*}", reply)
    with serving(app) as url:
        yield lambda: open_external(url + COMPATIBLE, tmp_path)


def test_one_number_is_two_schemas_also_during_an_outage(connect, answers):
    def read():
        return [(each.format, each.references) for each in map(connect().schema, (GLOBAL, CONTENT))]

    assert read() == [("AVRO", {"Money": MONEY}), ("JSON", {})]
    answers.clear()
    assert read() == [("AVRO", {"Money": MONEY}), ("JSON", {})]


def test_publishing_gives_the_kind_of_id_that_is_asked_for(connect, answers):
    def publish(kind):
        return connect().publish(
            "money", format="AVRO", text=MONEY, compatibility="FULL", owner="", kind=kind
        )

    expected = [3, NativeId(GLOBAL.kind, 9), NativeId(CONTENT.kind, 3)]
    assert [publish(kind) for kind in connect().kinds] == expected
    answers.clear()
    assert [publish(kind) for kind in connect().kinds] == expected


def test_only_a_missing_artifact_is_no_such_schema(connect, answers):
    for failure in (missing("NotFoundException"), (404, "<h1>Not Found</h1>"), (401, ""), (503, "")):
        answers[f"{OWN}/ids/globalIds/7"] = failure
        with pytest.raises(RegistryUnavailable):
            connect().schema(GLOBAL)

    answers[f"{OWN}/ids/globalIds/7"] = missing("ArtifactNotFoundException")
    assert connect().schema(GLOBAL) is None


def test_another_registry_holds_a_record_with_an_apicurio_id(registry, url, tmp_path):
    for other in (registry, open_external(url, tmp_path)):
        with pytest.raises(RegistryUnavailable, match="names schemas by Apicurio global ID"):
            other.schema(GLOBAL)
