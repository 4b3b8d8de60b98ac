import json
import re
import shutil
from functools import cache

import pytest
from ruamel.yaml import YAML

from gateway.stream.app import STOP_TIMEOUT_S
from tests.deploy.support import DEPLOY, TOKEN, accepted_settings, get, run, running_gateway, tool
from tests.support.rig import ORDERS, SECRET, wait_for

pytestmark = pytest.mark.xdist_group("deploy-kafka")
layouts = pytest.mark.parametrize("layout", ["standalone", "sidecar-example"])


@cache
def built(layout):
    return list(YAML(typ="safe").load_all(run(tool("kustomize"), "build", DEPLOY / "kubernetes" / layout)))


def only(layout, kind):
    (found,) = [each for each in built(layout) if each["kind"] == kind]
    return found


def pod_of(layout):
    return only(layout, "Deployment")["spec"]["template"]


def containers_of(layout):
    spec = pod_of(layout)["spec"]
    return {each["name"]: each for each in spec["initContainers"] + spec["containers"]}


def launch_of(layout, root):
    """Return the gateway's arguments and variables as the kubelet would, with its volumes under `root`."""
    gateway, maps = (
        containers_of(layout)["contract-gateway"],
        {x["metadata"]["name"]: x for x in built(layout)},
    )
    variables = {}

    def expand(text):
        text = re.sub(r"\$\((\w+)\)", lambda found: variables[found[1]], text)
        mounted = any(text.startswith(f"{mount['mountPath']}/") for mount in gateway["volumeMounts"])
        return f"{root}{text}" if mounted else text

    for source in gateway["envFrom"]:
        variables |= maps[source["configMapRef"]["name"]]["data"]
    for each in gateway["env"]:
        fields = {"metadata.namespace": "shop", "metadata.name": "pod-1"}
        from_pod = "valueFrom" in each and fields[each["valueFrom"]["fieldRef"]["fieldPath"]]
        variables[each["name"]] = from_pod or expand(each["value"])
    return [*map(expand, gateway["args"])], variables


def fill_volumes(layout, root):
    """Do what git-sync's flags ask for, and mount the Secret of docs/deploy.md."""
    flags = dict(each.split("=") for each in containers_of(layout)["contracts-sync"]["args"])
    git, secrets = root / flags["--root"].lstrip("/"), root / "etc/gateway"
    shutil.copytree(ORDERS, git / ".worktrees/commit/contracts/orders")
    (git / flags["--link"]).symlink_to(".worktrees/commit")
    secrets.mkdir(parents=True)
    (secrets / "secret").write_text(SECRET)
    (secrets / "http-token").write_text(TOKEN)


@layouts
def test_the_gateway_accepts_its_settings_and_the_kubelet_can_reach_it(layout, tmp_path, monkeypatch):
    fill_volumes(layout, tmp_path)
    gateway = containers_of(layout)["contract-gateway"]

    settings = accepted_settings(*launch_of(layout, tmp_path), monkeypatch)

    ports = {gateway[f"{kind}Probe"]["httpGet"]["port"] for kind in ("startup", "liveness", "readiness")}
    assert {settings["listen"]} == {("0.0.0.0", port) for port in ports}
    assert settings["worker_id"] == "shop.pod-1"
    assert pod_of(layout)["spec"]["terminationGracePeriodSeconds"] > STOP_TIMEOUT_S


@layouts
def test_the_added_containers_are_confined(layout):
    volumes = {each["name"] for each in pod_of(layout)["spec"]["volumes"]}

    for container in map(containers_of(layout).get, ("contracts-sync", "contract-gateway")):
        context, mounts = container["securityContext"], container["volumeMounts"]
        assert context["runAsNonRoot"] and context["readOnlyRootFilesystem"]
        assert not context["allowPrivilegeEscalation"]
        assert context["capabilities"] == {"drop": ["ALL"]}
        assert set(container["resources"]["limits"]) == {"cpu", "memory"}
        assert {each["name"] for each in mounts} <= volumes
        assert "/tmp" in {each["mountPath"] for each in mounts}
    assert "Secret" not in {each["kind"] for each in built(layout)}


@pytest.mark.parametrize(
    ("layout", "order"),
    [
        ("standalone", [("contracts-sync", "Always"), ("contract-gateway", None)]),
        ("sidecar-example", [("contracts-sync", "Always"), ("contract-gateway", "Always"), ("shop", None)]),
    ],
)
def test_containers_start_after_what_they_need(layout, order):
    assert [(name, each.get("restartPolicy")) for name, each in containers_of(layout).items()] == order


def test_the_service_and_the_budgets_find_the_pods():
    for layout in ("standalone", "sidecar-example"):
        selector = only(layout, "PodDisruptionBudget")["spec"]["selector"]
        assert selector["matchLabels"] == pod_of(layout)["metadata"]["labels"]
    service = only("standalone", "Service")["spec"]
    (port,) = containers_of("standalone")["contract-gateway"]["ports"]
    assert service["selector"] == pod_of("standalone")["metadata"]["labels"]
    assert [each["targetPort"] for each in service["ports"]] == [port["name"]]


def test_probes_pass_with_no_token_while_a_contract_is_held(broker, unique, tmp_path):
    fill_volumes("sidecar-example", tmp_path)
    (contract,) = tmp_path.glob("git/.worktrees/*/contracts/orders/contract.yaml")
    contract.write_text(contract.read_text().replace("orders", unique))
    arguments, variables = launch_of("sidecar-example", tmp_path)
    variables |= {"GATEWAY_BOOTSTRAP": broker.bootstrap, "GATEWAY_REGISTRY": "embedded"}
    gateway = containers_of("sidecar-example")["contract-gateway"]

    with running_gateway(arguments, variables, tmp_path) as url:
        # Its source does not exist.
        wait_for(lambda: re.search(r"^gateway_contract_held\S+ 1", get(f"{url}/metrics")[1], re.MULTILINE))
        for kind in ("startup", "liveness", "readiness"):
            assert get(url + gateway[f"{kind}Probe"]["httpGet"]["path"], Host="192.0.2.1:8081")[0] == 200
        assert get(f"{url}/status")[0] == 401
        status = json.loads(get(f"{url}/status", Authorization=f"Bearer {TOKEN}")[1])
        assert [worker["id"] for worker in status["workers"]] == ["shop.pod-1"]
