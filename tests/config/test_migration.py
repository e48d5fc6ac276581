import json

import pytest

from crosscam.config.retention import Retention
from crosscam.config.site import Site
from crosscam.config.yaml_file import read_settings
from crosscam.errors import CrosscamError
from crosscam_workers.runtime.expiry import expire_directory
from crosscam_workers.runtime.site_storage import SiteStorage
from crosscam_workers.runtime.status import read_site_status
from people import create_tracklet
from running import drain_session

REMOVED_MATCHER_KEYS = (
    "link_likeness", "familiar_likeness", "impostor_ratio", "camera_prior_people", "ecn_weight", "dpml_weight",
)  # fmt: skip
OLD_SETTINGS = json.dumps(
    {
        "cameras": [{"name": "door", "source": "-"}],
        "matcher": dict.fromkeys(REMOVED_MATCHER_KEYS, 0.4) | {"gallery_seconds": 120},
        "alerts": {"watch_likeness": 0.7, "visit_gap_seconds": 5},
        "archive": {"days": 2},
    }
)


def test_stored_settings_drop_removed_keys_and_keep_others():
    site = Site.from_stored_json(OLD_SETTINGS)
    assert (site.matcher.gallery_seconds, site.alerts.visit_gap_seconds, site.embedder.patches) == (120, 5, True)
    assert Retention.from_json(OLD_SETTINGS) == Retention.from_site(site)
    assert "likeness" not in site.to_stored_json()


def test_stored_dpml_weight_of_zero_disables_patches():
    assert not Site.from_stored_json('{"cameras": [{"source": "-"}], "matcher": {"dpml_weight": 0}}').embedder.patches


def test_old_settings_open_from_archive_and_redis(running_site):
    context, archive = running_site.redis_context, running_site.archive
    archive.set_metadata("site", OLD_SETTINGS)
    context.store.write_settings(OLD_SETTINGS)
    storage = SiteStorage(archive.directory)
    assert storage.load_site().archive.days == storage.load_site(context, reads_directory=False).archive.days == 2
    assert read_site_status(context)["site"] == "site"
    expire_directory(archive, context.clock())
    running_site.send_observations(create_tracklet(1, "door", 1, 0))
    drain_session(running_site.start_matcher())
    drain_session(running_site.start_archiver())
    assert running_site.read_archived_identities() == {("door", 1): 1}
    with storage.open_writable_archive(context, running_site.site, keeps_cameras=True):
        assert [camera.label for camera in storage.load_site().cameras] == ["door"]


@pytest.mark.parametrize(
    ("section", "key", "replacement"),
    [
        *(("matcher", key, "matcher.link_probability") for key in REMOVED_MATCHER_KEYS[:3]),
        ("matcher", "camera_prior_people", "constant"),
        ("matcher", "ecn_weight", "appearance model"),
        ("matcher", "dpml_weight", "embedder.patches"),
        ("alerts", "watch_likeness", "alerts.watch_probability"),
    ],
)
def test_removed_key_in_site_file_error_names_replacement(tmp_path, section, key, replacement):
    (path := tmp_path / "site.yaml").write_text(f"cameras: [{{source: door.mp4}}]\n{section}: {{{key}: 0.5}}")
    with pytest.raises(CrosscamError, match=f"site.yaml: the key '{section}.{key}' was removed .*{replacement}"):
        read_settings(path, Site)
