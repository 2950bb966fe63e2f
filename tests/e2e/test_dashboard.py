"""The dashboard, in headless Chromium."""

import re
import shutil
from collections.abc import Iterator

import pytest
from playwright.sync_api import Browser, ConsoleMessage, Locator, Page, expect, sync_playwright

from e2e.lab import Lab, assert_serves
from rig.cluster import slot_of
from rig.quorate import QuorateCluster, QuorateNode
from rig.writers import Writers

QUIET_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
MARKUP = "<img src=x onerror=alert(1)>"

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    program = shutil.which("chromium")
    assert program, "chromium is missing: run `scripts/setup test`"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET_FLAGS)


@pytest.fixture
def page(browser: Browser) -> Iterator[Page]:
    """A tab that fails its test on an exception, a missing file or a breach of the policy."""
    errors: list[str] = []

    def note(message: ConsoleMessage) -> None:
        if message.type == "error" and "/v1/" not in message.location["url"]:
            errors.append(message.text)

    with browser.new_context() as context:
        page = context.new_page()
        page.on("console", note)
        page.on("pageerror", lambda error: errors.append(str(error)))
        yield page
    assert errors == []


def total(page: Page, title: str) -> Locator:
    return page.locator(f"dt:text-is('{title}') + dd")


def row_of(page: Page, node: QuorateNode) -> Locator:
    return page.locator("#nodes tr", has_text=node.address)


def button(page: Page, name: str) -> Locator:
    return page.get_by_role("button", name=name)


def join(lab: Lab, cluster: QuorateCluster) -> QuorateNode:
    newcomer = lab.node()
    newcomer.flags += ["--join", cluster.nodes[0].address]
    cluster.nodes.append(newcomer)
    newcomer.start()
    cluster.wait_ready()
    return newcomer


def test_it_shows_the_cluster_and_its_traffic(page: Page, shared_quorate: QuorateCluster) -> None:
    requested: list[str] = []
    page.on("request", lambda request: requested.append(request.url))
    home = shared_quorate.nodes[0].admin_url
    page.goto(home)

    expect(page.locator("#health")).to_have_text("healthy")
    for node in shared_quorate.nodes:
        led = shared_quorate.slot_leaders().count(node)
        expect(row_of(page, node).locator("[data-title='Slots led']")).to_have_text(f"{led:,}")
    followers = page.locator("#groups tr", has_text="Group 1").locator(".follower")
    expect(followers).to_have_text([re.compile("lag 0")] * 2)

    with Writers(shared_quorate, 1):
        expect(page.locator("#throughput .reading")).to_have_text(re.compile("^[1-9]"))
        expect(page.locator("#latency .reading")).to_have_text([re.compile(r"^\d")] * 2)
        expect(page.locator("#throughput .line")).to_have_attribute("d", re.compile(r"\d \d"))
    expect(total(page, "Keys")).to_have_text(f"{shared_quorate.key_count():,}")
    assert all(it.startswith(home) for it in requested)


def test_the_keyboard_finds_a_large_key_on_a_phone(
    page: Page, shared_quorate: QuorateCluster
) -> None:
    shared_quorate.write({"large": bytes(3 << 20)})
    square = slot_of("large") // 64
    page.set_viewport_size({"width": 360, "height": 640})
    page.goto(shared_quorate.nodes[0].admin_url)

    page.get_by_role("radio", name="Group").focus()
    for key in ["ArrowRight", "ArrowRight", "Tab"]:
        page.keyboard.press(key)
    for key in ["ArrowDown"] * (square // 16) + ["ArrowRight"] * (square % 16):
        page.keyboard.press(key)

    detail = rf"^Slots {square * 64}\D\d+ · Group \d .* 3[.\d]* MiB$"
    expect(page.locator("#map-detail")).to_have_text(re.compile(detail))
    expect(page.locator("#map .picked")).to_have_css("--heat", "1")
    assert page.locator("html").evaluate("html => html.scrollWidth") == 360


def test_another_page_cannot_frame_it(browser: Browser, shared_quorate: QuorateCluster) -> None:
    target, other, _ = shared_quorate.nodes
    with browser.new_page() as page:
        page.goto(f"{other.admin_url}/healthz")
        with page.expect_console_message(lambda message: "frame-ancestors" in message.text):
            page.set_content(f"<iframe src='{target.admin_url}'></iframe>")


def test_a_rebalance_shows_its_plan_and_then_runs(
    page: Page, lab: Lab, three: QuorateCluster
) -> None:
    values = assert_serves(three)
    newcomer = join(lab, three)
    page.goto(three.nodes[0].admin_url)

    button(page, "Rebalance").press("Enter")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("This creates 1 group, moves 4,096 slots")
    expect(dialog.locator("tr", has_text="Node 4")).to_contain_text("0 → 4,096")
    assert newcomer.admin("/v1/operations") == []

    button(page, "Start").press("Enter")
    expect(page.locator("#operations li")).to_have_text(re.compile("^Rebalance by slots.*done"))
    expect(row_of(page, newcomer)).to_contain_text("4,096")
    expect(page.locator("#map-key")).to_have_text("Group 1Group 2Group 3Group 4")
    assert three.read(values) == values

    button(page, "Rebalance").click()
    expect(dialog).to_contain_text("There is nothing to move")
    expect(button(page, "Start")).to_be_disabled()


def test_a_stuck_operation_is_cancelled(page: Page, lab: Lab, three: QuorateCluster) -> None:
    asked, newcomer = three.nodes[0], join(lab, three)
    page.goto(asked.admin_url)
    # The operation is planned before anyone misses the newcomer, and then waits for it.
    newcomer.process.pause()
    asked.admin_post("/v1/rebalance")

    expect(page.get_by_role("progressbar")).to_be_visible()
    expect(button(page, "Rebalance")).to_be_disabled()
    button(page, "Cancel").focus()
    # The focus has to outlast the refresh that shows this.
    expect(row_of(page, newcomer)).to_contain_text("unreachable")
    page.keyboard.press("Enter")

    expect(page.locator("#operations li")).to_contain_text("cancelled")
    assert asked.admin("/v1/operations")[0]["state"] == "cancelled"


def test_it_says_when_its_node_is_gone(page: Page, three: QuorateCluster) -> None:
    dead = three.nodes[0]
    page.goto(dead.admin_url)
    expect(total(page, "Nodes ready")).to_have_text("3 of 3")

    dead.kill()
    expect(page.get_by_role("alert")).to_contain_text("Cannot reach")
    expect(page.locator("#health")).to_have_text("unknown")
    expect(button(page, "Rebalance")).to_be_disabled()

    other = page.context.new_page()
    other.goto(page.get_by_role("link").first.evaluate("link => link.href"))
    expect(other.locator("#health")).to_have_text("degraded")
    expect(row_of(other, dead)).to_contain_text("unreachable")
    button(other, "Rebalance").click()
    expect(other.get_by_role("alert")).to_contain_text("is down; start it or remove it first")

    dead.start()
    expect(total(page, "Nodes ready")).to_have_text("3 of 3")
    expect(page.locator("#outage")).to_be_hidden()


def test_the_password_stays_in_its_tab_and_text_stays_text(page: Page, node: QuorateNode) -> None:
    node.set_secrets("pässwörd ✓", "a secret that the nodes share")
    node.settings["zone"] = MARKUP
    node.start()
    node.wait_ready()
    page.goto(node.admin_url)

    field = page.get_by_label("password")
    field.fill("wrong")
    field.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("That is not the password.")
    field.fill("pässwörd ✓")
    field.press("Enter")
    expect(row_of(page, node)).to_contain_text(MARKUP)

    page.reload()
    expect(row_of(page, node)).to_be_visible()
    other = page.context.new_page()
    other.goto(node.admin_url)
    expect(other.get_by_label("password")).to_be_visible()

    button(page, "Sign out").click()
    expect(field).to_be_visible()
    assert page.evaluate("sessionStorage.length + localStorage.length") == 0
