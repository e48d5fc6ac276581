import time

import pytest
from pydantic import ValidationError

from crosscam.config.site import Site
from crosscam.config.yaml_file import validate_settings
from crosscam.errors import CrosscamError
from crosscam_workers.cli.times import format_time, parse_time
from crosscam_workers.console.search_routes import SearchRequest

NINE_UTC = 1798880400  # 2027-01-02T09:00Z


@pytest.fixture(autouse=True)
def set_berlin_time_zone():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


def read_camera(**settings):
    return validate_settings({"cameras": [{"source": "a.mp4", **settings}]}, Site, "site.yaml").cameras[0]


PARSERS = [
    parse_time,
    lambda text: read_camera(start=text).start.timestamp(),
    lambda text: SearchRequest(since=text).since,
]


@pytest.mark.parametrize(
    "text",
    [
        "2027-01-02T09:00Z",
        "2027-01-02t09:00:00z",
        "2027-01-02 10:00:00 +0100",
        "2027-01-02T03:30-05:30",
        "2027-01-02T04-05",
        "20270102090000Z",
        "20270102_040000-0500",
        "2027-01-02_10-00-00+01:00",
        "1798880400",
    ],
)
def test_options_site_files_and_requests_parse_timestamps_identically(text):
    assert [parse(text) for parse in PARSERS] == [NINE_UTC] * 3


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("20270102100000", NINE_UTC),
        ("202701021000", NINE_UTC),
        ("20270102-100000", NINE_UTC),
        ("20270102100000.5", NINE_UTC + 0.5),
        ("20270102", NINE_UTC - 36_000),
        ("20270102.0", 20_270_102),
        ("2027", 2027),
        ("-1.5", -1.5),
    ],
)
def test_parse_time_accepts_local_time_without_separators(text, expected):
    assert parse_time(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        *(
            "nan",
            "inf",
            "-inf",
            "1e400",
            "9" * 400,
            "10000-01-01T00:00Z",
            "9999-12-31T23:59-12:00",
            "0001-01-01T00:00Z",
        ),
        *("1798880400000", "20271302", "02012027", "270102090000", "270102", "2027010209", "2027-01-02+02:00"),
        *("2027-01-02-05:00", "2027-01-02T09.30Z", "2027-03-28T02:30", "2027-10-31T02:30", "9" * 20 + "d"),
    ],
)
def test_parsers_reject_ambiguous_or_out_of_range_timestamp(text):
    for parse in PARSERS:
        with pytest.raises((CrosscamError, ValidationError), match=r"is not a time|start|since"):
            parse(text)


@pytest.mark.parametrize("value", [float("nan"), float("inf"), 20270102090000, 10**400, True])
def test_search_request_rejects_out_of_range_number(value):
    with pytest.raises(ValidationError, match="until"):
        SearchRequest(until=value)


def test_site_files_and_requests_require_time_zone():
    for parse in PARSERS[1:]:
        with pytest.raises((CrosscamError, ValidationError), match="timezone"):
            parse("20270102090000")


@pytest.mark.parametrize("settings", [{"clock_offset": "1e300"}, {"clock_offset": "nan"}, {"folder_fps": "1e-300"}])
def test_camera_settings_error_names_out_of_range_key(settings):
    with pytest.raises(CrosscamError, match=next(iter(settings))):
        read_camera(**settings)


def test_site_rejects_duration_that_overflows_redis_expiry():
    with pytest.raises(CrosscamError, match=r"matcher\.gallery_seconds"):
        validate_settings({"cameras": [{"source": "a"}], "matcher": {"gallery_seconds": "1e300"}}, Site, "site.yaml")


def test_seconds_option_rejects_infinity(run_crosscam):
    assert "--seconds must be a number" in run_crosscam("bench", "--seconds", "inf").stderr


def test_format_time_handles_negative_and_large_values():
    assert list(map(format_time, (-90, -0.2, 90, -(10**8), 10**12))) == [
        *("-01:30", "00:00", "01:30", "1966-10-31 15:13:20", "1000000000000 s")
    ]
