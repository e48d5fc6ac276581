from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crosscam.config.source import Source

PASSWORDS = st.text("@:/?#&=!$ é", max_size=6).map(lambda special_characters: f"Xq{special_characters}Zw")


@given(PASSWORDS, st.booleans())
def test_source_keeps_password_only_in_address(password, is_encoded):
    source = Source.parse(f"rtsp://admin:{quote(password, safe='') if is_encoded else password}@cam:554/live", Path())
    assert unquote(urlsplit(source.address).password) == password
    assert f"{source} {source!r} {source.default_name}" == "rtsp://cam:554/live rtsp://cam:554/live cam-554-live"


@pytest.mark.parametrize(
    "url",
    [
        "http://cam/video.cgi?user=admin&pwd=hunter2",
        "http://cam/video.cgi?u=a@b&p=hunter2",
        "rtsp://cam/user=admin&password=hunter2&channel=1",
        "rtsp://cam/user=admin_password=a@hunter2_channel=1",
        "rtsp://admin:hunter2key=1@cam/live",
    ],
)
def test_source_redacts_secrets_in_path_and_query(url):
    source = Source.parse(url, Path())
    assert "hunter2" not in f"{source} {source.default_name}"


def test_source_keeps_at_sign_in_query():
    url = "http://cam:80/video.cgi?user=me@example.org"
    assert Source.parse(url, Path()).address == url


def test_device_source_is_live():
    assert Source.parse("/dev/video7", Path()).is_live


@pytest.mark.parametrize(
    ("platform", "text", "expected"),
    [("linux", "1", "/dev/video1"), ("darwin", "1", "1"), ("darwin", "FaceTime HD Camera", "FaceTime HD Camera")],
)
def test_device_source_uses_platform_address_format(monkeypatch, platform, text, expected):
    monkeypatch.setattr("sys.platform", platform)
    assert Source.parse(f"device://{text}", Path()) == Source("device", expected)
