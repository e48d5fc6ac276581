from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crosscam.config.site import Site
from crosscam.config.yaml_file import Settings, read_settings
from crosscam.errors import CrosscamError
from crosscam_workers.runtime import site_file

ROOT = Path(__file__).parents[2]
VALID_SITE = "cameras:\n  - {name: Café, source: door.mp4, start: 2027-01-02T09:00:00Z}\ndetector:\n  fps: 2.5\n"


def read_site(tmp_path, content):
    path = tmp_path / "site.yaml"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_settings(path, Site)


def test_relative_paths_resolve_against_site_file_directory(tmp_path):
    site = read_site(tmp_path, VALID_SITE + "embedder: {model: mine.onnx}")
    assert site.cameras[0].source.address == str(tmp_path / "door.mp4")
    assert site.embedder.model == tmp_path / "mine.onnx"
    assert site.cameras[0].start.timestamp() == 1798880400


@pytest.mark.parametrize(
    "content",
    [
        VALID_SITE.encode("utf-8-sig"),
        VALID_SITE.encode("utf-16"),
        VALID_SITE.replace("\n", "\r\n"),
        f"---\n{VALID_SITE}\n\n",
    ],
)
def test_encoding_and_line_endings_do_not_change_settings(tmp_path, content):
    assert read_site(tmp_path, content) == read_site(tmp_path, VALID_SITE)


def test_keywords_are_case_insensitive(tmp_path):
    site = read_site(tmp_path, VALID_SITE + "device: CPU\nrules: [{when: Enters}]")
    assert (site.device, site.rules[0].when) == ("cpu", "enters")


def test_empty_sections_and_lists_give_defaults(tmp_path):
    site = read_site(tmp_path, VALID_SITE + "archive:\n  # days: 30\nrules:\n  # - {when: enters}\n")
    assert site == read_site(tmp_path, VALID_SITE)
    assert not site.archive.model_fields_set  # so the stored retention is inherited


def test_no_break_spaces_separate_syntax_but_stay_inside_values(tmp_path):
    text = "cameras:\n__-_name:_front_door__#_comment\n____source: a.mp4\n"
    assert read_site(tmp_path, text.replace("_", "\xa0")).cameras[0].name == "front\xa0door"


def test_every_setting_has_description_and_numbers_state_their_trade_off():
    schema = Site.model_json_schema()
    for model in (schema, *schema["$defs"].values()):
        for key, field in model["properties"].items() if model["title"] != "Source" else ():
            is_number = any(option.get("type") in ("number", "integer") for option in field.get("anyOf", [field]))
            assert ("raising it" if is_number else ".") in " ".join(field["description"].lower().split()), key


@pytest.mark.parametrize("name", ["no", "010", "1.10", "12:30"])
def test_numeric_or_boolean_camera_name_stays_string(tmp_path, name):
    assert read_site(tmp_path, f"cameras:\n  - name: {name}\n    source: a.mp4").cameras[0].name == name


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (VALID_SITE.replace("detector", "detecter"), "unknown key 'detecter' (did you mean 'detector'?)"),
        (VALID_SITE.replace("source", "sorce"), "did you mean 'source'?"),
        (VALID_SITE + "detector: {}", "line 5: duplicate key 'detector'"),
        (VALID_SITE.replace("Z}", "}"), "timezone"),
        (VALID_SITE.replace("2.5", "0"), "detector.fps"),
        (VALID_SITE.replace("Café", "../up"), "without slashes"),
        ("cameras: [{source: a/x.mp4}, {source: b/X.avi}]", "two cameras are named 'x'"),
        ("cameras: [{source: 'ftp://host/a'}]", "ftp:// is not supported"),
        (VALID_SITE + "apart: [{cameras: [Café, yard]}]", "no camera named 'yard'"),
        (
            "{cameras: [{source: a}, {source: b}], overlapping: [[a, b]], apart: [{cameras: [b, a]}]}",
            "both overlapping and apart",
        ),
        ("cameras: [{source: a, ignore: [[[0, 0], [640, 0], [0, 480]]]}]", "ignore"),
        ("", "cameras: this key is required"),
        (VALID_SITE.replace("2.5", ""), "detector.fps: the value is empty"),
        (VALID_SITE.replace("  fps", "\tfps"), "use spaces, not tabs"),
        (f"```yaml\n{VALID_SITE}```", "remove the Markdown code fence"),
        (VALID_SITE + "rules: [{when: enters, cameras: Café}]", "rules.0.cameras: expected a list"),
        (VALID_SITE + "NAME: a", "did you mean 'name'?"),
        ("cameras: [{source: Café.mp4}, {source: Cafe\u0301.mp4}]", "two cameras are named"),
        (VALID_SITE + "rules: [{when: enters, cameras: [Cafe\u0301]}]", "Unicode form of accents"),
        ("cameras: [{source: ., fps: 2}]", "set their frame rate with `folder_fps`"),
        (b"\xff\x00\xc3", "is not text"),
    ],
)
def test_invalid_site_file_error_names_cause(tmp_path, content, expected_message):
    with pytest.raises(CrosscamError) as error:
        read_site(tmp_path, content)
    assert expected_message in str(error.value)


@pytest.mark.parametrize(
    "content",
    [
        "cameras: [{source: 'rtsp://a:hunter2@h/x'",
        "cameras: ['rtsp://a:hunter2@h/x']",
        "cameras: [rtsp://a:hunter2@h: 1]",
        "cameras: [{rtsp://a:hunter2@h/x}]",
    ],
)
def test_errors_omit_passwords(tmp_path, content):
    with pytest.raises(CrosscamError) as error:
        read_site(tmp_path, content)
    assert "hunter2" not in str(error.value)


def test_example_site_file_shows_defaults():
    site = read_settings(ROOT / "configs" / "site.yaml", Site)
    assert site == Site(cameras=site.cameras)


def test_manual_lists_every_setting_with_its_default():
    manual = (ROOT / "docs" / "configuration.md").read_text()
    for section, field in Site.model_fields.items():
        if isinstance(field.default, Settings):
            for key, value in field.default:
                default_text = "" if value is None else f"{value:g}" if isinstance(value, float) else str(value).lower()
                assert f"| `{section}.{key}` | {default_text}" in manual


SITE_WITH_RULES = """cameras:
  - {source: door.mp4, start: 2027-01-02T09:00:00Z, ignore: [[[0, 0], [1, 0], [1, 1]]]}
  - {source: "rtsp://a:b@c/d"}
rules:
  - {when: moves, from: [door], to: [c-d], seconds: 5}
matcher: {gallery_seconds: 60}
"""


@settings(max_examples=400)
@given(
    st.integers(0, len(SITE_WITH_RULES)), st.integers(0, 12), st.text("[]{}:,&*!?|>-<#%@'\"\\~.\n\t\0 a9e", max_size=5)
)
def test_corrupt_site_file_is_parsed_or_raises_crosscam_error(tmp_path_factory, index, length, inserted_text):
    try:
        site = read_site(
            tmp_path_factory.getbasetemp(),
            (SITE_WITH_RULES[:index] + inserted_text + SITE_WITH_RULES[index + length :]).encode(),
        )
    except CrosscamError as error:
        assert "site.yaml" in str(error)
    else:
        assert Site.from_stored_json(site.to_stored_json()).rules == site.rules


@pytest.mark.parametrize(
    ("rule", "expected_message"),
    [
        ("{when: stays}", "requires `seconds`"),
        ("{when: enters, to: [door]}", "does not accept `to`"),
        ("{when: enters, zone: [[0, 0], [1, 0], [1, 1]]}", "exactly one entry in `cameras`, got 0"),
        ("{when: enters, cameras: [roof]}", "no camera named 'roof'"),
        ("{when: enters}, {when: enters}", "two rules are named 'enters'"),
    ],
)
def test_invalid_rule_error_names_cause(tmp_path, rule, expected_message):
    with pytest.raises(CrosscamError, match=expected_message):
        read_site(tmp_path, f"cameras: [{{source: door.mp4}}]\nrules: [{rule}]".encode())


def test_reload_applies_stable_change_and_ignores_invalid_file(tmp_path, monkeypatch):
    monkeypatch.setattr(site_file, "_POLL_INTERVAL_SECONDS", 0)
    get_site = site_file.SiteFile(initial_site := read_site(tmp_path, SITE_WITH_RULES.encode()), tmp_path / "site.yaml")
    (tmp_path / "site.yaml").write_text("cameras: [")
    assert get_site() is get_site() is initial_site
    (tmp_path / "site.yaml").write_text("cameras: [{source: hall.mp4}]")
    assert get_site() is initial_site
    assert ([camera.label for camera in get_site().cameras], get_site().matcher.gallery_seconds) == (["hall"], 60)
