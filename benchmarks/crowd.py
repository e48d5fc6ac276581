"""Matcher accuracy on a crowd: Market-1501's gallery as one track per identity and camera, in random order.

Usage: crowd.py FEATURES.npz|MARKET_1501
Prints the pairwise precision and recall of identity assignment over all pairs of tracks, before and after the final
reclustering. A live site has no final reclustering. The appearance model was fitted on the identities with even
numbers, so only the odd ones are used.
"""

import sys

import numpy as np
from confidence import format_calibration, list_outcomes
from market_tracks import convert_tracks_to_observations, create_shuffled_tracks, load_crop_features
from sklearn.metrics import pair_confusion_matrix

from crosscam.config.site import Site
from crosscam.export.identities import IdentityHistory
from crosscam.linking.appearance_model import load_appearance_model
from crosscam.linking.matcher import Matcher, MatcherModels
from crosscam.linking.scheduler import replay_messages
from crosscam.linking.terms.defaults import build_terms

TRACK_SECONDS = 1 / 8


def format_pairwise_scores(tracks, events):
    history = IdentityHistory(events)
    predicted_identities = [
        history.identities(str(camera), track, np.array([1e9]))[0] for track, (_, camera, _) in enumerate(tracks)
    ]
    (_, false_positives), (false_negatives, true_positives) = pair_confusion_matrix(
        [identity for identity, *_ in tracks], predicted_identities
    )
    precision = true_positives / (true_positives + false_positives)
    recall = true_positives / (true_positives + false_negatives)
    return f"{100 * precision:.1f} / {100 * recall:.1f}"


def evaluate_crowd(crops, omitted_terms=(), **settings):
    tracks = [track for track in create_shuffled_tracks(crops) if track[0] % 2]
    observations = convert_tracks_to_observations(crops, tracks, TRACK_SECONDS)
    site = Site(cameras=[{"source": "any"}], matcher=settings)
    model = load_appearance_model(site.embedder)
    terms = [term for name, term in build_terms(model, crops.patch_model).items() if name not in omitted_terms]
    events = replay_messages(Matcher(site, MatcherModels(model, terms)), observations)
    live_events = [event for event in events if event.time < observations[-1].time or event.kind == "appearance"]
    outcomes = list_outcomes(events, {one.key: tracks[one.track][0] for one in observations})
    live_scores, final_scores = format_pairwise_scores(tracks, live_events), format_pairwise_scores(tracks, events)
    return f"{len(tracks)} tracks, live {live_scores}, final {final_scores}, {format_calibration(outcomes)}"


if __name__ == "__main__":
    crop_features = load_crop_features(sys.argv[1])
    print("defaults:", evaluate_crowd(crop_features), flush=True)
    for probability in (0.5, 0.9):
        print(
            f"link_probability {probability}:", evaluate_crowd(crop_features, link_probability=probability), flush=True
        )
    for names in (["dpml"], ["ecn"], ["ecn", "impostors"]):
        print(f"without {', '.join(names)}:", evaluate_crowd(crop_features, names), flush=True)
