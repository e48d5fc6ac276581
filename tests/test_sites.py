"""Accuracy on real footage with the default settings. The minimum scores allow for rounding on other processors."""

import dataclasses
import json

import pytest

from crosscam.common.arrays import l2_normalise
from crosscam.config.site import Site
from crosscam.evaluation.site import score_site
from crosscam.export.mot import read_mot_directory
from crosscam.inference.device import choose_device
from crosscam.linking.matcher import Matcher, MatcherModels
from crosscam.linking.scheduler import replay_messages
from crosscam.messages.types import Observation
from crosscam_workers.offline.offline_ingest import ingest_offline
from crosscam_workers.runtime.models import load_models
from people import create_embedding


@pytest.mark.parametrize(
    ("site", "min_idf1", "min_live_idf1", "min_link_precision"), [("pets", 91, 84, 97), ("terrace", 86, 82, 94)]
)
def test_run_reaches_minimum_scores(
    run_crosscam, shared_directory, tmp_path, site, min_idf1, min_live_idf1, min_link_precision
):
    """Without the appearance terms, IDF1 is about 59 on PETS, and live IDF1 about 75 on Terrace."""
    site_directory = shared_directory / "data" / "sites" / site
    assert run_crosscam("run", *sorted(site_directory.glob("*.mp4")), "--export", tmp_path).returncode == 0
    final, live = (
        json.loads(run_crosscam("eval", "site", site_directory / "gt", export_directory, "--json").stdout)
        for export_directory in (tmp_path, tmp_path / "live")
    )
    assert final["IDF1"] >= min_idf1
    assert final["link_precision"] >= min_link_precision
    assert live["IDF1"] >= min_live_idf1


def add_tracklet_noise(message):
    """Add one random vector to all embeddings of a tracklet, so that averaging does not remove it."""
    if not isinstance(message, Observation):
        return message
    seed = [message.track, round(100 * message.since), *message.camera.encode()]
    noise = 0.8 * create_embedding(seed, len(message.embedding))
    return dataclasses.replace(message, embedding=l2_normalise(message.embedding + noise))


def test_geometry_links_people_with_noisy_embeddings(shared_directory):
    """IDF1 is about 72, and below 40 without geometry. With unaltered embeddings, appearance nearly suffices."""
    site_directory = shared_directory / "data" / "sites" / "terrace"
    site = Site(cameras=[{"source": path} for path in sorted(site_directory.glob("*.mp4"))])
    models = load_models(site, choose_device(), [])
    ingest_result, matcher = (
        ingest_offline(site, models),
        Matcher(site, MatcherModels.from_site(site, models.patch_model)),
    )
    ingest_result.results.add_events(replay_messages(matcher, map(add_tracklet_noise, ingest_result.messages)))
    scores = score_site(read_mot_directory(site_directory / "gt"), ingest_result.results.read_labelled_boxes())
    assert scores["IDF1"] >= 55
