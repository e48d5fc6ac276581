from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

import pytest
import yaml

from crosscam.common.urls import encode_credentials
from crosscam.config.site import Site
from crosscam.config.source import Source
from crosscam.config.yaml_file import read_settings
from crosscam.errors import CrosscamError
from crosscam.redis_store.connection import open_client

PASSWORDS = ["Xq@Zw/Kv", "Xq@Zw?Kv", "Xq@Zw:1/Kv", "4711/Kv", "4711?Kv=Xq", "Xq@Zw/?Kv=1"]


@pytest.mark.parametrize("password", PASSWORDS)
def test_site_file_refuses_ambiguous_url_without_printing_password(password, tmp_path):
    path = tmp_path / "site.yaml"
    path.write_text(yaml.safe_dump({"cameras": [{"source": f"rtsp://admin:{password}@cam.example/live"}]}))
    with pytest.raises(CrosscamError, match="ambiguous") as error:
        read_settings(path, Site)
    assert not any(part in str(error.value) for part in ("Xq", "Zw", "Kv", "4711"))


@pytest.mark.parametrize("password", PASSWORDS)
def test_encoded_password_is_parsed(password):
    url = urlsplit(Source.parse(f"rtsp://admin:{quote(password, safe='')}@cam.example/live", Path()).address)
    assert (url.hostname, unquote(url.password)) == ("cam.example", password)


@pytest.mark.parametrize("url", ["redis://:Xq@Zw/Kv@redis.example", "unix://:Xq@Zw/Kv@/run/redis.sock"])
def test_redis_client_refuses_ambiguous_url(url):
    with pytest.raises(CrosscamError, match="ambiguous") as error:
        open_client(url)
    assert "Zw" not in str(error.value)


@pytest.mark.parametrize("url", ["http://cam.example/clips/door@2x.mp4", "rtsp://admin:Xq@cam.example/a@b=1"])
def test_at_sign_in_unambiguous_path_is_kept(url):
    assert encode_credentials(url) == url
