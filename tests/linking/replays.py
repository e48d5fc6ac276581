"""Building matchers, and replaying synthetic messages through them."""

import dataclasses

import numpy as np

from crosscam.config.site import Site
from crosscam.export.identities import IdentityHistory
from crosscam.linking.matcher import Matcher, MatcherModels
from crosscam.linking.reclustering import run_pass
from crosscam.linking.scheduler import replay_messages
from crosscam.linking.terms.defaults import build_terms
from people import create_embedding


def create_site(overlapping=(), apart=(), **settings):
    cameras = [{"source": f"{name}.mp4"} for name in ("door", "hall")]
    return Site(cameras=cameras, overlapping=overlapping, apart=apart, matcher=settings)


def create_matcher(omitted_term=None, added_terms=(), calibration=None, allocate_identity=None, **site_options):
    site = create_site(**site_options)
    model = MatcherModels.from_site(site, None).appearance_model
    terms = build_terms(model, None)
    if omitted_term:
        del terms[omitted_term]
    return Matcher(site, MatcherModels(model, [*terms.values(), *added_terms]), calibration, 1, allocate_identity)


def replay(matcher, *message_lists):
    """Merge the lists by time, replay them and return the events."""
    messages = sorted((message for messages in message_lists for message in messages), key=lambda one: one.time)
    return replay_messages(matcher, messages)


def link_tracklets(*message_lists, **options):
    """Replay the messages in a new matcher. Return the events and the matcher."""
    matcher = create_matcher(**options)
    return replay(matcher, *message_lists), matcher


def run_deep_pass(matcher):
    return matcher.apply_pass(run_pass(matcher.prepare_pass(len(matcher.gallery.members), is_deep=True)))


def get_identity(events, camera, track, time):
    return IdentityHistory(events).identities(camera, track, np.array([time]))[0]


def get_track_identity(matcher, camera, track):
    return matcher.gallery.get_latest_tracklet(camera, track).identity


def list_tracklets(matcher):
    return [tracklet for tracklets in matcher.gallery.members.values() for tracklet in tracklets]


def corrupt_first_crop(observations, seed=99):
    """Replace the first embedding by an unrelated one of low quality."""
    return [dataclasses.replace(observations[0], embedding=create_embedding(seed), quality=0.1), *observations[1:]]
