import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest
from aiohttp import web
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from playwright.sync_api import expect

from gateway.stream.ledger import Hold
from gateway.web import consumers
from gateway.web.access import Access
from tests.registry.support import serving
from tests.support.offline import load, record, tagged
from tests.support.rig import order
from tests.web.support import TOKEN, Site, ledger, orders

MARKUP = "<img src=x onerror=\"document.title='hit'\"><b>bold</b>"
expect.set_options(timeout=20_000)


@contextmanager
def served(app):
    """Playwright has an event loop running on this thread, so the server's is set up on another."""
    with ThreadPoolExecutor(1) as pool:
        stack = ExitStack()
        try:
            yield pool.submit(stack.enter_context, serving(app)).result()
        finally:
            pool.submit(stack.close).result()


@pytest.fixture
def errors(page):
    """Script errors and whatever the content security policy blocks."""
    found = []
    page.on("pageerror", lambda error: found.append(str(error)))
    page.on("console", lambda message: message.type == "error" and found.append(message.text))
    return found


@pytest.fixture
def groups(monkeypatch):
    listed = []
    monkeypatch.setattr(consumers, "group_statuses", lambda *_: listed)
    return listed


def node(page, topic):
    return page.locator(f'.node[data-topic="{topic}"]')


def test_it_follows_a_real_gateway(page, errors, rig):
    rig.create_source()
    rig.start()
    rig.send(*map(order, range(20)), order(20, total_cents=0))
    rig.wait_for_records(rig.v1, 20)
    commit(rig, f"{rig.name}-billing", rig.v1)

    page.goto(rig.url)

    expect(node(page, rig.v2)).to_contain_text("20 written · 1 missed")
    expect(page.locator(".causes li").first).to_contain_text("positive-total")
    expect(page.locator(".consumers")).to_contain_text("1 group still to move")
    expect(page.locator(".fields tr", has_text="customer.email")).to_contain_text(
        "email→customer.emailstringPIIhash"
    )
    rig.send(*map(order, range(50)))
    expect(node(page, rig.v1).locator(".rate")).not_to_have_text(re.compile("^[0–]$"))
    page.get_by_role("link", name="v1").click()
    expect(page.locator(".fields tr", has_text="customer_name")).to_contain_text("NAMEmask")
    assert errors == []
    assert "customer1@" not in page.content()
    rig.stop()
    expect(page.get_by_role("alert")).to_contain_text("The gateway does not answer")


def commit(rig, group, topic):
    offsets = ConsumerGroupTopicPartitions(group, [TopicPartition(topic, 0, 0)])
    rig.cluster.admin.alter_consumer_group_offsets([offsets])[group].result()


def test_it_shows_a_backfill_and_a_hold(page, errors, groups):
    site = Site(orders())
    site.worker.source_ends = {0: 1000}
    site.worker.ledgers = {0: ledger({"orders": 1000, "orders.v2": 250})}
    with served(site.app) as url:
        page.goto(url)

        expect(node(page, "orders.v2")).to_contain_text("catching up")
        expect(node(page, "orders.v2").locator(".progress")).to_have_text("25%")
        hold = Hold(code="gap", message="retention passed its cursor", choices=("earliest",))
        site.worker.ledgers = {0: ledger({"orders": 1000, "orders.v2": 250}, {"orders.v2": hold})}
        expect(page.get_by_role("alert")).to_contain_text("migrate resume --output orders.v2 --from earliest")
        expect(page.locator("nav")).to_contain_text("held")
        assert errors == []


def test_users_text_stays_text(page, errors, groups, tmp_path):
    new = record(s=tagged("string", MARKUP), t="string"), {"upgrade": {"t": json.dumps(MARKUP)}}
    old = record(s=tagged("string", MARKUP))
    site = Site(load(tmp_path, old, new, owner=MARKUP, description=MARKUP, protect={MARKUP: "hash"}))
    site.worker.violations["rules", MARKUP, MARKUP, "dlq"] = 1
    site.worker.problem = site.reload_problem = MARKUP
    groups.append(consumers.GroupStatus(group=MARKUP, topic="v1", running=True, lag=1, moved_to=None))
    with served(site.app) as url:
        page.goto(url)

        for place in ("article > header", ".alert.bad", ".alert.warn", ".causes", ".consumers", ".fields"):
            expect(page.locator(place)).to_contain_text(MARKUP)
        assert page.locator("main img, main b").count() == 0
        assert errors == []


def test_it_has_both_themes_and_fits_a_phone(page, groups):
    with served(Site(orders()).app) as url:
        page.goto(url)

        for scheme, colour in (("light", "rgb(255, 255, 255)"), ("dark", "rgb(22, 27, 36)")):
            page.emulate_media(color_scheme=scheme)
            expect(page.locator(".fields")).to_have_css("background-color", colour)
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("() => document.documentElement.scrollWidth") <= 390


def test_the_token_opens_it(page, groups):
    with served(Site(orders(), Access("0.0.0.0", [TOKEN])).app) as url:
        page.goto(url.replace("//", f"//me:{TOKEN}@") + "/dashboard/")

        expect(page.locator(".fields")).to_contain_text("customer.email")


@pytest.mark.parametrize("access", [("127.0.0.1",), ("0.0.0.0", [TOKEN])])
def test_a_rebound_name_reads_nothing(page, access):
    with served(Site(orders(), Access(*access)).app) as url:
        assert page.goto(url.replace("127.0.0.1", "rebound.test") + "/metrics").status == 403


def test_another_sites_page_reaches_no_handler(page, groups):
    site, other, reached, statuses = Site(orders()), web.Application(), [], []

    @web.middleware
    async def note(request, handler):
        reached.append(request.path)
        return await handler(request)

    async def note_status(_request, response):
        statuses.append(response.status)

    async def blank(_request):
        return web.Response(text="<body>", content_type="text/html")

    site.app.middlewares.append(note)
    site.app.on_response_prepare.append(note_status)
    other.router.add_get("/", blank)
    attempts = """url => Promise.allSettled([
        fetch(url + "/status"),
        fetch(url + "/metrics", {mode: "no-cors"}),
        fetch(url + "/contracts/orders/validate", {method: "POST", mode: "no-cors", body: new Blob(["{}"])}),
        fetch(url + "/config", {method: "DELETE"}),
    ]).then(all => all.map(each => each.status))"""
    with served(site.app) as url, served(other) as other_url:
        page.goto(other_url)

        assert page.evaluate(attempts, url) == ["rejected"] * 4
        assert (reached, statuses) == ([], [403] * 4)
