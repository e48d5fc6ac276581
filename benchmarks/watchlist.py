"""False alert rate and recall of the watchlist, with Market-1501's queries as watches and its gallery as tracks.

Usage: watchlist.py FEATURES.npz|MARKET_1501 [WATCH_PROBABILITY...]
Only the identities with odd numbers are used, because the appearance model was fitted to the even ones. Each is
watched, by one query image or by all of them, while the matcher runs its passes. A track counts as alerted even if the
alert was withdrawn. False alerts are scaled to 20 watches. With one query image, recall counts only tracks from other
cameras.
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from market_tracks import convert_tracks_to_observations, create_shuffled_tracks, load_crop_features

from crosscam.alerts.rules import RuleEngine
from crosscam.alerts.visits import VisitStore
from crosscam.config.site import Site
from crosscam.linking.matcher import Matcher, MatcherModels
from crosscam.linking.scheduler import ReclusteringScheduler
from crosscam.messages.types import Watch

TRACK_SECONDS = 1.0


def select_odd_identities(crops):
    rows = np.flatnonzero(crops.identities % 2)
    return crops._replace(
        features=crops.features[rows],
        patches=[crops.patches[row] for row in rows],
        identities=crops.identities[rows],
        cameras=crops.cameras[rows],
    )


def collect_alerts(site, patch_model, watches, observations):
    """Return the alerts and withdrawals that the matcher role gives for `observations`."""
    matcher, alerts = Matcher(site, MatcherModels.from_site(site, patch_model)), []
    rule_engine = RuleEngine(site, matcher, VisitStore(), {})
    rule_engine.set_watches(watches)
    with ThreadPoolExecutor(1) as executor:
        scheduler = ReclusteringScheduler(matcher, executor, replay=True)
        for observation in observations:
            alerts += rule_engine.process_events(scheduler.add_message(observation))
            alerts += rule_engine.process_tracklet(matcher.gallery.find_tracklet(observation.key))
        return alerts + rule_engine.process_events(scheduler.wait_for_pass())


def measure_alert_rates(gallery, queries, alert_settings, uses_all_queries):
    """Return the false alerts per 1,000 tracks and 20 watches, and the recall in percent."""
    site = Site(cameras=[{"source": "any"}], alerts=alert_settings)
    tracks, rng = create_shuffled_tracks(gallery), np.random.default_rng(0)
    query_rows = {
        identity: np.flatnonzero(queries.identities == identity) for identity in np.unique(queries.identities)
    }
    query_rows = {identity: rows if uses_all_queries else rng.choice(rows, 1) for identity, rows in query_rows.items()}
    watches = [
        Watch(str(identity), "", 0, 0, None, "", queries.features[rows].mean(0), [b""] * len(rows))
        for identity, rows in query_rows.items()
    ]
    observations = convert_tracks_to_observations(gallery, tracks, TRACK_SECONDS)
    alerts = collect_alerts(site, gallery.patch_model, watches, observations)
    alerted = {(alert.track, int(alert.watch)) for alert in alerts}
    false_alert_count = sum(tracks[track][0] != identity for track, identity in alerted)
    expected_alerts = [
        (track, identity)
        for track, (identity, camera, _) in enumerate(tracks)
        if uses_all_queries or camera != queries.cameras[query_rows[identity][0]]
    ]
    recall = 100 * np.mean([pair in alerted for pair in expected_alerts])
    return 1000 * 20 * false_alert_count / (len(tracks) * (len(query_rows) - 1)), recall


if __name__ == "__main__":
    gallery, queries = (select_odd_identities(load_crop_features(sys.argv[1], part)) for part in ("gallery", "query"))
    for alert_settings in [{"watch_probability": value} for value in sys.argv[2:]] or [{}]:
        for uses_all_queries in (False, True):
            print(
                *alert_settings.values(),
                "all queries:" if uses_all_queries else "one query:",
                "{:.1f} false alerts per 1,000, recall {:.1f}".format(
                    *measure_alert_rates(gallery, queries, alert_settings, uses_all_queries)
                ),
            )
