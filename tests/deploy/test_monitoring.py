import json
import re

from gateway.web.metrics import FAMILIES
from tests.deploy.support import DEPLOY, promtool, run

MONITORING = DEPLOY / "monitoring"
SUFFIXES = {"counter": ["_total"], "gauge": [""], "histogram": ["_bucket", "_count", "_sum"]}


def test_promtool_accepts_the_rules_and_their_tests_pass():
    run(promtool(), "check", "rules", MONITORING / "alerts.yaml")
    run(promtool(), "test", "rules", MONITORING / "alerts.test.yaml")


def test_every_alert_has_a_test_and_is_in_the_manual():
    alerts = set(re.findall(r"alert: (\w+)", (MONITORING / "alerts.yaml").read_text()))

    assert alerts == set(re.findall(r"alertname: (\w+)\n", (MONITORING / "alerts.test.yaml").read_text()))
    assert alerts == set(re.findall(r"`(Gateway\w+)`", (DEPLOY.parent / "docs/deploy.md").read_text()))


def test_every_metric_in_use_is_exported():
    exported = {f"gateway_{name}{end}" for name, (kind, _) in FAMILIES.items() for end in SUFFIXES[kind]}

    for file in MONITORING.iterdir():
        used = set(re.findall(r"gateway_\w+", file.read_text()))
        assert used
        assert used <= exported, file


def test_the_dashboards_panels_are_distinct_and_do_not_overlap():
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    cells = [
        (at["x"] + x, at["y"] + y)
        for at in (panel["gridPos"] for panel in panels)
        for x in range(at["w"])
        for y in range(at["h"])
    ]

    assert len({panel["id"] for panel in panels}) == len(panels)
    assert len(set(cells)) == len(cells)
    assert max(cells)[0] < 24
