import json
import re
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlencode

import pytest
from ruamel.yaml import YAML

from gateway.local.broker import KAFKA_VERSION
from gateway.local.process import LOOPBACK, Child, free_port
from gateway.stream.app import STOP_TIMEOUT_S
from tests.deploy.support import (
    DEPLOY,
    TOKEN,
    accepted_settings,
    environment,
    get,
    run,
    running_gateway,
    tool,
)
from tests.support.rig import SECRET, wait_for

pytestmark = pytest.mark.xdist_group("deploy-kafka")
SECRETS = {"GATEWAY_SECRET": SECRET, "GATEWAY_HTTP_TOKEN": TOKEN, "GRAFANA_PASSWORD": "for-tests"}


def configure(secrets, expect=0):
    files = ["--file", DEPLOY / "compose/compose.yaml", "--env-file", "/dev/null"]
    command = [tool("docker-compose"), *files, "config", "--format", "json"]
    return run(*command, env=environment(**secrets), expect=expect)


@pytest.fixture(scope="module")
def services():
    return json.loads(configure(SECRETS))["services"]


def mounts_of(service):
    return {each["target"]: Path(each["source"]) for each in service["volumes"] if each["type"] == "bind"}


@pytest.mark.parametrize("name", SECRETS)
def test_no_secret_has_a_default(name):
    assert name in configure(SECRETS | {name: ""}, expect=1)


def test_ports_are_on_loopback_and_mounted_files_exist(services):
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", ())} == {LOOPBACK}
    assert all(source.exists() for each in services.values() for source in mounts_of(each).values())
    assert services["kafka"]["image"] == f"apache/kafka:{KAFKA_VERSION}"


def test_the_gateway_accepts_its_settings(services, monkeypatch):
    gateway = services["gateway"]
    arguments = [str(mounts_of(gateway).get(each, each)) for each in gateway["command"]]

    settings = accepted_settings(arguments, gateway["environment"], monkeypatch)

    assert [settings["listen"]] == [("0.0.0.0", port["target"]) for port in gateway["ports"]]
    assert f"//{settings['bootstrap']}," in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert float(gateway["stop_grace_period"].removesuffix("s")) > STOP_TIMEOUT_S


def orders_with_every_metric(contracts, copy):
    """The reference contract states no objective, and has no version in shadow and no sunset."""
    file = shutil.copytree(contracts, copy) / "contract.yaml"
    contract = YAML(typ="safe").load(file)
    contract["objectives"] = {"invalid_share": 0.01, "freshness_seconds": 60}
    contract["versions"][1] |= {"state": "deprecated", "sunset": "2100-01-01"}
    contract["versions"][2] |= {"state": "shadow"}
    YAML().dump(contract, file)
    return copy


def prometheus_command(service, target, listen, folder):
    """Compose's settings, with the gateway's address here and a quicker scrape."""
    for name, source in mounts_of(service).items():
        text = source.read_text().replace("gateway:8081", target)
        (folder / Path(name).name).write_text(text.replace("scrape_interval: 5s", "scrape_interval: 1s"))
    files = [f"--config.file={folder / 'prometheus.yml'}", f"--storage.tsdb.path={folder / 'samples'}"]
    return [tool("prometheus"), *files, f"--web.listen-address={listen}"]


def queries_that_need_data():
    """Each panel's, and each selector of the alerts, with the labels that they group by."""
    for panel in json.loads((DEPLOY / "monitoring/dashboard.json").read_text())["panels"]:
        for target in panel["targets"]:
            query = target["expr"].replace("$contract", "orders").replace("$__rate_interval", "1m")
            yield query, set(re.findall(r"{{(\w+)}}", target["legendFormat"]))
    alerts = (DEPLOY / "monitoring/alerts.yaml").read_text()
    for labels, selector in re.findall(r"(?:by \(([\w, ]+)\) \((?:\w+\()?)?(gateway_\w+(?:{.*?})?)", alerts):
        yield selector, set(re.findall(r"\w+", labels))


def test_without_containers_the_stack_gives_every_panel_and_alert_its_data(services, broker, tmp_path):
    gateway, shop, listen = services["gateway"], services["shop"], f"{LOOPBACK}:{free_port()}"
    contracts = orders_with_every_metric(mounts_of(gateway)["/contracts"], tmp_path / "contracts")
    waiting = list(queries_that_need_data())

    def here(text):
        return text.replace("kafka:19092", broker.bootstrap).replace("/contracts", str(contracts))

    def has_data(query, labels):
        status, text = get(f"http://{listen}/api/v1/query?{urlencode({'query': query})}")
        series = json.loads(text)["data"]["result"] if status == 200 else []
        return series and all(labels <= set(each["metric"]) and each["value"][1] != "NaN" for each in series)

    def all_have_data():
        waiting[:] = [each for each in waiting if not has_data(*each)]
        return not waiting

    variables = {name: here(value) for name, value in gateway["environment"].items()}
    with ExitStack() as stack, (tmp_path / "others.log").open("wb") as log:
        url = stack.enter_context(running_gateway(map(here, gateway["command"]), variables, tmp_path))
        script = mounts_of(shop)[shop["entrypoint"][1]]
        arguments = [here(each).replace("http://gateway:8081", url) for each in shop["command"]]
        env = environment(**shop["environment"])
        stack.enter_context(Child([sys.executable, script, *arguments], output=log, env=env))
        scraper = prometheus_command(services["prometheus"], url.removeprefix("http://"), listen, tmp_path)
        stack.enter_context(Child(scraper, output=log))

        wait_for(all_have_data, what=lambda: f"{waiting}\n{Path(log.name).read_text()}")
        # Prometheus comes by the service's name, and has no token.
        assert get(f"{url}/metrics", Host="gateway:8081")[0] == 200
        assert get(f"{url}/status")[0] == 401
        assert "GatewayOutputHeld" in get(f"http://{listen}/api/v1/rules")[1]
