import base64
import http.client
import io
import re
import struct
import time
import zlib

import httpx
import pytest
from PIL import Image

from crosscam.search.query_images import MAX_IMAGE_BYTES, MAX_QUERY_IMAGES
from crosscam_workers.console.auth import MAX_REQUEST_BYTES
from footage import wait_until


def encode_upload(content, **fields):
    return {"image": base64.b64encode(content).decode(), **fields}


def parse_error(response):
    return response.status_code, response.json()["error"]


def create_anonymous_client(console):
    return httpx.Client(base_url=console.address, trust_env=False)


def test_every_route_requires_token(console):
    paths = console.get_json("openapi.json")["paths"]
    routes = [(method, re.sub(r"{\w+}", "1", path)) for path, methods in paths.items() for method in methods]
    assert ("delete", "/api/people/1") in routes
    with create_anonymous_client(console) as client:
        for method, path in [*routes, ("get", "/api/openapi.json"), ("get", "/"), ("get", "/js/main.js")]:
            for headers in ({}, {"Authorization": "Bearer not-the-right-token"}):
                response = client.request(method, path, headers=headers)
                assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer"), path


def test_login_url_exchanges_token_for_cookie(console):
    token = console.login_url.partition("token=")[2]
    with create_anonymous_client(console) as browser:
        assert browser.get("/?token=wrong").status_code == 401
        assert browser.get("/api/status", params={"token": token}).status_code == 401
        redirect = browser.get(console.login_url)
        assert (redirect.status_code, redirect.headers["location"]) == (303, "./")
        assert "HttpOnly" in redirect.headers["set-cookie"]
        assert token not in redirect.headers["set-cookie"]
        page = browser.get("/").raise_for_status()
        assert page.headers["content-security-policy"].startswith("default-src 'self'; img-src")
        assert "unsafe" not in page.headers["content-security-policy"]
        assert page.headers["cache-control"] == "no-store"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "other.example"}, 400),
        ({"Host": "[broken"}, 400),
        ({"Host": "localhost:1234"}, 200),
        ({"Host": "desk.example", "Origin": "https://desk.example"}, 200),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
    ],
)
def test_host_and_origin_are_checked_with_valid_token(console, headers, status):
    assert console.api.get("status", headers=headers).status_code == status


def test_oversized_request_is_rejected_before_body_is_sent(console):
    connection = http.client.HTTPConnection(console.address.removeprefix("http://"), timeout=60)
    headers = {"Authorization": console.api.headers["authorization"], "Content-Length": MAX_REQUEST_BYTES + 1}
    connection.request("POST", "/api/detect", headers=headers)
    assert connection.getresponse().status == 413
    connection.close()
    assert console.api.post("detect", content=iter([b"{}"])).status_code == 411


def test_oversized_image_is_rejected_without_decoding(console, frame_path):
    content = frame_path.read_bytes()
    header = b"IHDR" + struct.pack(">II", 9000, 9000) + content[24:29]
    oversized_png = content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]
    for image in (oversized_png, bytes(MAX_IMAGE_BYTES + 1)):  # decoding either would return 400
        status, message = parse_error(console.api.post("detect", json=encode_upload(image)))
        assert status == 413
        assert "25 MB and 64 megapixels" in message


def test_invalid_request_returns_400_with_reason(console, frame_path):
    full_frame, identity = encode_upload(frame_path.read_bytes()), console.target_identity
    for path, body, expected in [
        ("detect", encode_upload(frame_path.read_bytes()[:2000]), "corrupt or truncated"),
        ("detect", encode_upload(b"plain text"), "is not an image"),
        ("detect", {"image": "a"}, "body.image"),
        ("search", {}, "1 to 8 images"),
        ("search", {"pictures": [full_frame] * (MAX_QUERY_IMAGES + 1)}, "at most 8"),
        ("search", {"pictures": [full_frame], "identity": identity}, "either `pictures` or `identity`"),
        ("search", {"pictures": [full_frame | {"box": [900, 0, 50, 50]}]}, "at least 8 × 8 pixels"),
        ("search", {"identity": identity, "cameras": ["roof"]}, "'roof'"),
        ("search", {"identity": identity, "since": 5, "until": 1}, "is later than"),
        ("search", {"identity": identity, "camera": "hall"}, "body.camera"),
        ("watchlist", {"identity": identity, "label": " "}, "watch label must"),
        ("watchlist", {"identity": identity, "label": "x", "seconds": 0}, "watch duration must"),
        (f"people/{identity}/merge", {"other": identity}, "already"),
    ]:
        status, message = parse_error(console.api.post(path, json=body))
        assert status == 400, message
        assert expected in message
        assert len(message) < 300


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("search", b"{"),
        ("search", b'{"identity": 1, "since": NaN}'),
        ("search", rb'{"identity": 1, "cameras": ["\ud800"]}'),
        ("watchlist", rb'{"identity": 1, "label": "\ud800"}'),
    ],
)
def test_malformed_json_is_rejected(console, path, body):
    assert parse_error(console.api.post(path, content=body, headers={"Content-Type": "application/json"}))[0] == 400
    assert console.get_json("watchlist") == []


def test_missing_resource_returns_404(console):
    for path in ("people/99", "appearances/999/crop.jpg", "appearances/999/context.jpg", "watchlist/x/crop.jpg", "no"):
        assert parse_error(console.api.get(path))[0] == 404
    assert parse_error(console.api.delete("watchlist/x")) == (404, "the watchlist has no entry 'x'")
    assert parse_error(console.api.post("appearances/999/split"))[0] == 404
    assert parse_error(console.api.get(f"people/{2**64}"))[0] == 400


def test_status_lists_cameras_and_problems(console):
    status = console.get_json("status")
    assert [camera["name"] for camera in status["cameras"]] == [console.entrance, console.hall]
    assert sorted(status["archived_cameras"]) == sorted([console.entrance, console.hall])
    assert status["problems"] == ["the site is not running"]


def test_people_list_paginates_and_filters_by_camera(console):
    people = console.get_json("people")
    assert len(people) == 4
    assert console.get_json("people", skip=1, limit=2) == people[1:3]
    hall_identities = {person["identity"] for person in console.get_json("people", camera=console.hall)}
    assert hall_identities == {person["identity"] for person in people if console.hall in person["cameras"]}
    assert len(hall_identities) == 3


def test_appearances_are_sorted_by_time_and_have_images(console):
    appearances = console.list_appearances(console.target_identity)
    assert [appearance["camera"] for appearance in appearances] == [console.entrance, console.hall]
    crop, context = (
        Image.open(io.BytesIO(console.api.get(f"appearances/{appearances[0]['id']}/{kind}.jpg").content))
        for kind in ("crop", "context")
    )
    assert crop.height > crop.width
    assert context.size == (320, 192)


def test_preview_maps_tracks_to_identities(console, frame_path):
    assert console.get_json("preview", camera="roof") is None
    with console.publish_previews(frame_path, [(1, (10.0, 20.0, 40.0, 120.0)), (999, (0.0, 0.0, 5.0, 5.0))]):
        preview = wait_until(lambda: console.get_json("preview", camera=console.entrance))
    assert (preview["width"], preview["height"]) == (480, 288)
    assert preview["people"] == [
        {"identity": console.target_identity, "box": [10, 20, 30, 100]},
        {"identity": None, "box": [0, 0, 5, 5]},
    ]


def test_search_requires_box_for_image_with_several_people(console, frame_path):
    image = encode_upload(frame_path.read_bytes())
    detection, response = console.post_json("detect", **image), console.api.post("search", json={"pictures": [image]})
    assert (detection["width"], detection["height"], len(detection["boxes"])) == (480, 288, 2)
    assert (response.status_code, response.json()["boxes"]) == (409, detection["boxes"])
    matches = console.post_json("search", pictures=[image | {"box": detection["boxes"][1]}])
    assert {match["identity"] for match in matches if match["likely"]} == {console.target_identity}
    assert [match["score"] for match in matches] == sorted((match["score"] for match in matches), reverse=True)


def test_search_applies_filters_and_is_audited(console):
    (match,) = console.post_json("search", identity=console.target_identity, cameras=[console.hall], since=1, top=1)
    assert (match["identity"], match["camera"]) == (console.target_identity, console.hall)
    (entry,) = console.get_json("audit", limit=1)
    assert entry.pop("time") == pytest.approx(time.time(), abs=600)
    expected_details = {"identity": console.target_identity, "cameras": [console.hall], "since": 1, "results": 1}
    assert entry == {"actor": "console 127.0.0.1", "action": "search", **expected_details}
    assert console.post_json("search", identity=console.target_identity, since=100) == []


def test_watchlist_changes_are_audited_without_labels(console, frame_path):
    first = console.post_json("watchlist", identity=console.target_identity, label="secret label", seconds=600)
    second = console.post_json(
        "watchlist", pictures=[encode_upload(frame_path.read_bytes(), box=[100, 60, 80, 200])], label="other"
    )
    assert (first["identity"], first["expires"] - first["added"], second["identity"]) == (
        console.target_identity,
        600,
        None,
    )
    assert console.api.get(f"watchlist/{second['id']}/crop.jpg").headers["content-type"] == "image/jpeg"
    assert console.api.delete(f"watchlist/{second['id']}").status_code == 204
    assert console.get_json("watchlist") == [first]
    entries = console.get_json("audit", limit=3)
    assert [(entry["action"], entry["watch"]) for entry in entries] == [
        ("watch remove", second["id"]),
        ("watch add", second["id"]),
        ("watch add", first["id"]),
    ]
    assert "secret" not in str(entries)


def test_alerts_are_listed_newest_first_after_sequence_number(console):
    existing_alerts = console.get_json("alerts")
    assert {(alert["when"], alert["camera"]) for alert in existing_alerts} == {("moves", console.hall)}
    first, _, last = (console.send_alert(name) for name in "abc")

    def list_alert_ids(**query):
        return [alert["id"] for alert in console.get_json("alerts", **query)]

    assert list_alert_ids(after=existing_alerts[0]["sequence"]) == ["c", "b", "a"]
    assert list_alert_ids(after=first.sequence) == list_alert_ids(limit=2) == ["c", "b"]
    assert list_alert_ids(after=last.sequence - 1) == ["c"]
    assert list_alert_ids(after=last.sequence) == []


def test_merge_split_and_erase_update_archive_and_audit_log(isolated_console):
    console, target_identity = isolated_console, isolated_console.target_identity
    (other_identity,) = console.list_identities_at(console.entrance)
    (other_appearance,) = console.list_appearances(other_identity)
    assert "only appearance" in parse_error(console.api.post(f"appearances/{other_appearance['id']}/split"))[1]

    assert console.post_json(f"people/{other_identity}/merge", other=target_identity) == {"identity": target_identity}
    assert console.get_json(f"people/{other_identity}")["identity"] == target_identity
    assert len(console.list_appearances(target_identity)) == 3
    assert "has been merged" in parse_error(console.api.delete(f"people/{other_identity}"))[1]

    new_identity = console.post_json(f"appearances/{other_appearance['id']}/split")["identity"]
    assert [appearance["id"] for appearance in console.list_appearances(new_identity)] == [other_appearance["id"]]

    console.post_json("watchlist", identity=target_identity, label="watched")
    appearance_id = console.list_appearances(target_identity)[0]["id"]
    erased = console.api.delete(f"people/{target_identity}").json()
    assert (erased["appearances"], erased["archive_rewritten"], erased["redis_rewritten"]) == (2, True, True)
    assert console.api.get(f"people/{target_identity}").status_code == 404
    assert console.api.get(f"appearances/{appearance_id}/crop.jpg").status_code == 404
    assert target_identity not in [alert["identity"] for alert in console.get_json("alerts")]
    assert console.get_json("watchlist") == []
    assert len(console.list_appearances(new_identity)) == 1
    assert [(entry["action"], entry.get("outcome")) for entry in console.get_json("audit")] == [
        ("forget", "done"),
        ("watch add", None),
        ("split", "done"),
        ("forget", "refused"),
        ("merge", "done"),
    ]


@pytest.mark.parametrize("merged_identities", ["x", "1,,2", "-1", "9" * 5000], ids=["text", "gap", "negative", "long"])
def test_forget_rejects_malformed_merged_identities(console, merged_identities):
    status, message = parse_error(console.api.delete("people/99", params={"merged_identities": merged_identities}))
    assert status == 400
    assert "query.merged_identities" in message


def test_forwarded_address_is_audited_only_from_trusted_proxy(console, proxied_console):
    headers = {"X-Forwarded-For": "someone-else, 192.0.2.7"}
    for server, expected_actor in ((console, "console 127.0.0.1"), (proxied_console, "console 192.0.2.7")):
        server.api.post("search", json={"identity": server.target_identity}, headers=headers).raise_for_status()
        assert server.get_json("audit", limit=1)[0]["actor"] == expected_actor


def test_session_cookie_is_secure_behind_tls_proxy(console):
    with create_anonymous_client(console) as browser:
        assert "Secure" in browser.get(console.login_url, headers={"X-Forwarded-Proto": "https"}).headers["set-cookie"]
