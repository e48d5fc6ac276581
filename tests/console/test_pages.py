import base64
import contextlib
import json
import re
import shutil
import time

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from crosscam.redis_store.worker_reports import WorkerReport

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
expect.set_options(timeout=60_000)
PHONE_OPTIONS = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True}
TARGET_BOX_CORNERS = (0.6, 0.2), (0.77, 0.9)
"""The corners of the target person's box, as fractions of the frame size."""
TRANSFER_FILE_SCRIPT = """([content, eventType]) => {
    const data = new DataTransfer();
    data.items.add(new File([Uint8Array.from(atob(content), (c) => c.charCodeAt(0))], "image.png"));
    const EventClass = eventType === "drop" ? DragEvent : ClipboardEvent;
    dispatchEvent(new EventClass(eventType, {dataTransfer: data, clipboardData: data}));
}"""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture
def open_page(browser):
    """Fail the test on a script error, an external request, or a console error that `allowed_errors` does not match."""
    errors = []

    def create_page(console, route="cameras", allowed_errors=None, url=None, **context_options):
        page = stack.enter_context(browser.new_context(**context_options)).new_page()
        page.set_default_timeout(60_000)

        def record_console_error(message):
            if message.type == "error" and not (allowed_errors and re.search(allowed_errors, message.text)):
                errors.append(f"{message.text} {message.location}")

        def record_external_request(request):
            if not request.url.removeprefix("blob:").startswith((f"{console.address}/", "data:")):
                errors.append(request.url)

        page.on("console", record_console_error)
        page.on("request", record_external_request)
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(f"{url or console.login_url}#/{route}")
        return page

    with contextlib.ExitStack() as stack:
        yield create_page
    assert errors == []


def click_button(container, name):
    container.get_by_role("button", name=name, exact=True).first.click()


def open_section(page, section):
    page.get_by_role("navigation").get_by_role("link", name=section).click()


def transfer_file(page, image_path, event_type):
    page.evaluate(TRANSFER_FILE_SCRIPT, [base64.b64encode(image_path.read_bytes()).decode(), event_type])


def get_editor_point(page, fraction):
    bounds = page.locator(".box-editor").bounding_box()
    return bounds["x"] + fraction[0] * bounds["width"], bounds["y"] + fraction[1] * bounds["height"]


def locate_likely_names(page):
    return page.locator(".matches:not(.unlikely) .person-name")


def record_requests(page, url_part):
    urls = []
    page.on("request", lambda request: url_part in request.url and urls.append(request.url))
    return urls


def wait_for_polls(page, route, count=1):
    for _ in range(count):
        page.wait_for_event("requestfinished", lambda request: f"/api/{route}" in request.url)


def test_login_page_is_shown_without_session_and_after_expiry(console, open_page):
    page = open_page(console, url=f"{console.address}/", allowed_errors="401")
    expect(page.get_by_role("heading")).to_have_text("This console needs its token")
    page.get_by_label("Token").fill(console.login_url.partition("token=")[2])
    click_button(page, "Open")
    expect(page.locator(".tile")).to_have_count(2)
    assert "token" not in page.url
    page.context.clear_cookies()
    expect(page.get_by_text("The token is no longer valid")).to_be_visible()


def test_camera_tile_shows_boxes_and_polls_only_while_visible(console, open_page, frame_path):
    with console.publish_previews(frame_path, [(1, (120.0, 72.0, 240.0, 216.0))]):
        page = open_page(console, viewport={"width": 700, "height": 400})
        box = page.locator(".tile").get_by_role("link", name=f"Person {console.target_identity}")
        box.focus()
        box_bounds, image_bounds = box.bounding_box(), page.locator(".frame img").bounding_box()
        assert (box_bounds["x"] - image_bounds["x"]) / image_bounds["width"] == pytest.approx(0.25, abs=0.01)
        assert box_bounds["height"] / image_bounds["height"] == pytest.approx(0.5, abs=0.01)

        preview_requests = record_requests(page, "/api/preview")
        wait_for_polls(page, "preview", 2)
        assert {url.partition("camera=")[2] for url in preview_requests} == {console.entrance}
        expect(box).to_be_focused()
        page.locator(".tile").last.scroll_into_view_if_needed()
        expect(page.get_by_alt_text(f"Live image of {console.hall}")).to_be_visible()

        page.evaluate("Object.defineProperty(document, 'hidden', {value: true})")
        wait_for_polls(page, "alerts")
        preview_requests.clear()
        wait_for_polls(page, "alerts")
        assert preview_requests == []


def test_people_list_keeps_focus_scroll_and_images_when_reordered(console, open_page):
    page = open_page(console, "people", viewport={"width": 300, "height": 400})
    cards, people = page.locator(".person-card"), console.get_json("people")
    cards.last.focus()
    page.wait_for_function("() => [...document.images].every((image) => image.complete)")
    scroll_y, image_requests = page.evaluate("scrollY"), record_requests(page, ".jpg")
    page.route("**/api/people?*", lambda route: route.fulfill(json=people[::-1]))
    expect(cards.locator(".person-name")).to_have_text([f"Person {person['identity']}" for person in people[::-1]])
    expect(cards.first).to_be_focused()
    assert scroll_y > 0
    assert (page.evaluate("scrollY"), image_requests) == (scroll_y, [])


def test_people_list_paginates_and_opens_identity(console, open_page):
    page, (person, *_) = open_page(console, "health"), console.get_json("people")
    page.route("**/api/people?limit=*", lambda route: route.fulfill(json=[person | {"identity": n} for n in range(49)]))
    open_section(page, "People")
    expect(page.locator(".person-card")).to_have_count(48)
    with page.expect_request("**/api/people?skip=48&*"):
        page.get_by_role("link", name="Older").click()
    expect(page.get_by_role("link", name="Newer")).to_have_attribute("href", "#/people")
    page.get_by_label("Person number").fill(str(console.target_identity))
    click_button(page, "Go")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Person {console.target_identity}")


def test_person_page_lists_appearances_and_starts_filtered_search(console, open_page):
    page, name = open_page(console, "people", timezone_id="Etc/GMT-2"), f"Person {console.target_identity}"
    page.get_by_label("Camera", exact=True).select_option(console.hall)
    expect(page.locator(".person-card")).to_have_count(3)
    page.get_by_role("link", name=name).click()
    expect(page.locator(".appearances .card strong")).to_have_text([console.entrance, console.hall])
    expect(page.locator(".appearances .timestamp strong").first).to_have_text(re.compile(r"^00:0\d$"))
    expect(page.get_by_alt_text("The frame at entrance")).to_have_js_property("naturalWidth", 320)

    page.get_by_role("link", name="Search for this person").click()
    expect(locate_likely_names(page)).to_have_text([name, name])
    page.get_by_label(console.hall, exact=True).check()
    click_button(page, "Search")
    expect(locate_likely_names(page)).to_have_text([name])
    locate_likely_names(page).click()
    expect(page.locator(".selected")).to_contain_text(console.hall)
    page.go_back()
    expect(locate_likely_names(page)).to_have_text([name])

    page.get_by_label("When").select_option("offsets")
    page.get_by_label("Until").fill("00:03")
    click_button(page, "Search")
    expect(page.get_by_text("Nobody is a likely match. These are the nearest")).to_be_visible()
    page.get_by_label("When").select_option("dates")
    page.get_by_label("From").fill("2001-09-09T03:46")
    click_button(page, "Search")
    expect(page.get_by_text("The archive has nothing from these cameras and times")).to_be_visible()
    assert console.get_json("audit", limit=1)[0]["since"] == 999_999_960


def test_image_picker_applies_exif_rotation_and_requires_box(console, open_page, frame_path, tmp_path):
    exif, page = Image.Exif(), open_page(console, "search")
    exif[0x0112] = 6
    Image.open(frame_path).resize((2400, 1440)).rotate(90, expand=True).save(tmp_path / "phone.jpg", exif=exif)
    (tmp_path / "notes.png").write_text("no image")
    page.locator("input[type=file]").set_input_files([tmp_path / "phone.jpg", tmp_path / "notes.png"])
    expect(page.get_by_text("cannot read “notes.png”")).to_be_visible()
    expect(page.get_by_text("2 people found")).to_be_visible()
    click_button(page, "Search")
    expect(page.get_by_text("Select the person in image 1")).to_be_visible()
    click_button(page, "Detected person 2")
    click_button(page, "Search")
    expect(locate_likely_names(page)).to_have_text([f"Person {console.target_identity}"] * 2)


@pytest.mark.parametrize("input_method", ["mouse", "touch", "keyboard"])
def test_box_editor_draws_box_on_dropped_or_pasted_image(console, open_page, frame_path, input_method):
    page = open_page(console, "search", **(PHONE_OPTIONS if input_method == "touch" else {}))
    transfer_file(page, frame_path, "drop" if input_method == "mouse" else "paste")
    expect(page.get_by_text("2 people found")).to_be_visible()
    start, end = (get_editor_point(page, corner) for corner in TARGET_BOX_CORNERS)
    if input_method == "mouse":
        page.mouse.move(*start)
        page.mouse.down()
        page.mouse.move(*end, steps=3)
        page.mouse.up()
    elif input_method == "touch":
        cdp_session = page.context.new_cdp_session(page)
        for event_type, points in (("touchStart", [start]), ("touchMove", [end]), ("touchEnd", [])):
            cdp_session.send(
                "Input.dispatchTouchEvent", {"type": event_type, "touchPoints": [{"x": x, "y": y} for x, y in points]}
            )
    else:
        for key in ["ArrowRight"] * 11 + ["Shift+ArrowDown"] * 3 + ["Shift+ArrowLeft"]:
            page.locator(".box-editor").press(key)
    box_bounds = page.locator(".selection").bounding_box()
    corners = (
        box_bounds["x"],
        box_bounds["y"],
        box_bounds["x"] + box_bounds["width"],
        box_bounds["y"] + box_bounds["height"],
    )
    assert corners == pytest.approx((*start, *end), abs=8)
    click_button(page, "Search")
    expect(locate_likely_names(page).first).to_have_text(f"Person {console.target_identity}")


def test_watchlist_changes_are_applied_and_audited(console, open_page, frame_path):
    page, label = open_page(console, "watchlist", allowed_errors="404"), f"label {console.hall}"
    dialog, entries = page.get_by_role("dialog"), page.locator(".watchlist li")
    expect(page.get_by_text("Nobody is on the watchlist")).to_be_visible()
    transfer_file(page, frame_path, "drop")
    click_button(dialog, "Detected person 1")
    dialog.get_by_label("Label").fill(label)
    dialog.get_by_label("Expires after").select_option(label="8 hours")
    click_button(dialog, "Add")
    expect(entries.get_by_role("heading")).to_have_text(label)
    expect(entries).to_contain_text("Expires in 8 h")

    click_button(page, "Add someone")
    dialog.get_by_label("number").fill("99")
    dialog.get_by_label("Label").fill("by number")
    click_button(dialog, "Add")
    expect(dialog.get_by_role("alert")).to_have_text("The archive has no person 99.")
    dialog.get_by_label("number").fill(str(console.target_identity))
    click_button(dialog, "Add")
    expect(entries).to_have_count(2)

    click_button(entries.filter(has_text=label), "Remove")
    expect(dialog).to_contain_text(label)
    click_button(dialog, "Remove")
    expect(entries.get_by_role("heading")).to_have_text(["by number"])
    assert [watch["identity"] for watch in console.get_json("watchlist")] == [console.target_identity]
    open_section(page, "Audit")
    expect(page.locator("tbody tr").first).to_contain_text("Watch remove")


def test_alerts_are_announced_counted_and_withdrawn(console, open_page):
    page, alert_count = open_page(console, "alerts"), len(console.get_json("alerts"))
    expect(page.locator(".alerts h2")).to_have_text([f"rule {console.hall}"] * alert_count)
    expect(page).to_have_title(f"({alert_count}) Alerts · Crosscam")
    click_button(page, "Mark all as read")
    open_section(page, "People")

    console.send_alert("first", label=f"label {console.hall}", identity=console.target_identity)
    expect(page.get_by_label("1 unread")).to_be_visible()
    page.locator(".toast", has_text=f"label {console.hall}").click()
    page.reload()
    expect(page.locator(".unread h2")).to_have_text([f"label {console.hall}"])

    console.send_alert("first-withdrawn", withdraws="first")
    expect(page.locator(".withdrawn h2")).to_have_text([f"label {console.hall}"])
    expect(page.locator(".alerts li")).to_have_count(alert_count + 1)
    expect(page).to_have_title("Alerts · Crosscam")


def test_correction_dialogs_show_affected_appearances_and_apply_changes(isolated_console, open_page):
    console, target_identity = isolated_console, isolated_console.target_identity
    (other_identity,) = console.list_identities_at(console.entrance)
    page = open_page(console, f"people/{other_identity}", allowed_errors="404")
    dialog, appearance_items = page.get_by_role("dialog"), page.locator(".appearances > li")
    click_button(page, "Merge")
    click_button(dialog, f"Person {target_identity}")
    click_button(dialog, "Compare")
    expect(dialog.locator("figcaption")).to_have_text(
        [f"Person {other_identity} · 1 appearance", f"Person {target_identity} · 2 appearances"]
    )
    click_button(dialog, "Merge")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Person {target_identity}")
    expect(appearance_items).to_have_count(3)

    click_button(appearance_items.nth(1), "Not this person")
    expect(dialog.locator("figure", has_text="Stays").locator("img")).to_have_count(2)
    click_button(dialog, "Split off")
    expect(appearance_items).to_have_count(2)
    assert len(console.list_identities_at(console.entrance)) == 1

    click_button(page, "Forget")
    page.keyboard.press("Enter")  # the focus starts on Cancel
    expect(dialog).to_be_hidden()
    assert len(console.list_appearances(target_identity)) == 2
    click_button(page, "Forget")
    expect(dialog.locator("img")).to_have_count(2)
    click_button(dialog, "Forget permanently")
    expect(page.locator(".person-card")).to_have_count(3)
    page.goto(f"{console.address}/#/people/{target_identity}")
    expect(page.get_by_text("No such person")).to_be_visible()


def test_forget_dialog_refuses_identity_merged_while_open(isolated_console, open_page):
    console, identity = isolated_console, isolated_console.target_identity
    (other_identity,) = console.list_identities_at(console.entrance)
    page = open_page(console, f"people/{identity}", allowed_errors="409|404")
    dialog = page.get_by_role("dialog")
    click_button(page, "Forget")
    expect(dialog.locator("figcaption")).to_have_text(f"Person {identity} · 2 appearances")

    console.post_json(f"people/{identity}/merge", other=other_identity)
    expect(page.locator(".appearances > li")).to_have_count(3)  # the page behind the dialog has polled
    click_button(dialog, "Forget permanently")
    expect(dialog.get_by_role("alert")).to_contain_text(
        f"Nothing was erased, because person {identity} has been merged with person {other_identity}"
    )
    assert len(console.list_appearances(identity)) == 3
    (entry,) = console.get_json("audit", limit=1)
    assert (entry["action"], entry["identity"], entry["outcome"]) == ("forget", identity, "refused")

    click_button(dialog, "Cancel")
    expect(page.get_by_role("button", name="Forget")).to_be_focused()
    click_button(page, "Forget")
    expect(dialog.locator("figcaption")).to_have_text(f"Person {identity} · 3 appearances")
    click_button(dialog, "Forget permanently")
    expect(page.locator(".toast")).to_contain_text(f"Forgot person {identity}: 3 appearances")


def test_pages_fit_phone_viewport_and_escape_markup(console, open_page):
    console.post_json("watchlist", identity=console.target_identity, label=console.hall + "w" * 150)
    page = open_page(console, "audit", **PHONE_OPTIONS)
    routes = ["cameras", "people", f"people/{console.target_identity}", f"search?identity={console.target_identity}"]
    console.post_json("search", identity=console.target_identity, cameras=[console.hall])
    for route in [*routes, "watchlist", "alerts", "health", "audit"]:
        page.evaluate(
            "(route) => new Promise((resolve) => { onhashchange = resolve; location.hash = route; })", f"/{route}"
        )
        expect(page.locator("main .spinner")).to_have_count(0)
        expect(page.locator("main")).to_contain_text(console.hall)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, route
        assert page.locator("img[src=x]").count() == 0


def test_health_page_reports_stalled_worker_as_problem(console, open_page):
    client, workers_key, problem = (
        console.redis_context.client,
        console.redis_context.keys.workers,
        "its loop has not advanced for 40 s",
    )
    report = WorkerReport("matcher-1", "matcher", 1, "embedder", "stalled", problem, seen=time.time() + 3600)
    client.hset(workers_key, report.name, json.dumps(vars(report)))
    try:
        page = open_page(console, "health")
        expect(page.get_by_role("row", name=report.name).locator(".pill.error")).to_have_text("Stalled")
        expect(page.locator(".notice.warning")).to_contain_text(f"Matcher-1: {problem}")
    finally:
        client.hdel(workers_key, report.name)


def test_colours_follow_system_scheme(console, open_page):
    page = open_page(console, "health", color_scheme="light")
    expect(page.get_by_text("The site is not running")).to_be_visible()
    brightness_script = "() => getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]"
    light_brightness = int(page.evaluate(brightness_script))
    page.emulate_media(color_scheme="dark")
    assert int(page.evaluate(brightness_script)) < 64 < 192 < light_brightness


def test_pages_report_empty_site_and_network_and_redis_outages(console_and_redis, open_page):
    console, interrupt_redis = console_and_redis
    page = open_page(console, "people", allowed_errors="503|ERR_INTERNET_DISCONNECTED")
    banner = page.locator(".banner")
    expect(page.get_by_text("Nobody here yet")).to_be_visible()
    page.context.set_offline(True)
    expect(banner).to_contain_text("The console does not respond.")
    page.context.set_offline(False)
    expect(banner).to_be_hidden()

    with interrupt_redis():
        open_section(page, "Watchlist")
        expect(banner).to_contain_text("Cannot reach Redis.")
        expect(page.get_by_role("alert").last).to_have_text("Cannot reach Redis.")
        assert console.api.get("status").status_code == 503
        assert console.get_json("people") == []
    expect(page.get_by_text("Nobody is on the watchlist")).to_be_visible()
    expect(banner).to_be_hidden()
