import dataclasses
import itertools

import pytest

from crosscam.alerts.rules import RuleEngine
from crosscam.alerts.visits import VisitStore
from crosscam.common.arrays import l2_normalise
from crosscam.linking.matcher import Matcher
from crosscam.linking.reclustering import run_pass
from crosscam.messages.types import Command, Presence, Watch
from people import create_embedding, create_fake_jpeg, create_tracklet
from running import create_synthetic_site

ZONE = [[0, 0], [1, 0], [1, 1]]


class RuleEngineHarness:
    def __init__(self, *rules, watches=()):
        self.site = site = create_synthetic_site(rules=rules)
        self.matcher = Matcher(site)
        self.rules = RuleEngine(site, self.matcher, VisitStore(), {})
        self.rules.set_watches(
            [
                Watch(f"w{person}", "label", 0, 1e9, identity, "test", create_embedding(person), [])
                for person, identity in watches
            ]
        )

    def observe_tracklets(self, *tracklets):
        alerts = []
        for observation in itertools.chain(*tracklets):
            alerts += self.rules.process_events(self.matcher.add_observation(observation))
            alerts += self.rules.process_tracklet(self.matcher.gallery.find_tracklet(observation.key))
            self.rules.expire_visits()
        return alerts + self.rules.process_events(self.matcher.apply_pass(run_pass(self.matcher.prepare_pass())))

    def send_presences(self, rule, track, *times):
        presences = (Presence(rule, "door", track, time, (0, 0, 1, 1), 0.9, b"now") for time in times)
        return [alert for presence in presences for alert in self.rules.process_presence(presence)]

    def split_tracklet(self, identity, observation):
        return self.rules.process_events(
            self.matcher.apply_command(Command("c", "split", identity, None, (observation.key,)))
        )


def test_watched_rule_raises_one_alert_per_visit():
    site = RuleEngineHarness(watches=[(1, None)])
    tracklets = (
        create_tracklet(2, "door", 9, 0),
        create_tracklet(1, "door", 1, 5, 60),
        create_tracklet(1, "door", 2, 70),
        create_tracklet(1, "door", 3, 200),
    )
    alerts = site.observe_tracklets(*tracklets, create_tracklet(1, "hall", 1, 210))
    assert [(alert.camera, alert.time) for alert in alerts] == [("door", 5), ("door", 200), ("hall", 210)]
    assert len({alert.id for alert in alerts}) == 3
    assert {(alert.rule, alert.watch, alert.identity, alert.crop_jpeg) for alert in alerts} == {
        ("watched", "w1", 2, create_fake_jpeg(1))
    }
    assert alerts[0].confidence > 0.9


def test_watch_with_many_similar_impostors_has_higher_threshold():
    def count_alerts(camera_bias):
        site = RuleEngineHarness()
        site.observe_tracklets(
            *(
                create_tracklet(person, "door", person, person, 0.5, camera_bias=camera_bias * (person % 9 == 0))
                for person in range(2, 300)
            )
        )
        site.rules.set_watches([Watch("w", "label", 0, 1e9, None, "test", create_embedding(1), [])])
        return len(
            site.observe_tracklets(create_tracklet(500, "door", 500, 400, camera_bias=0.95 * create_embedding(1)))
        ), len(site.observe_tracklets(create_tracklet(1, "hall", 1, 500)))

    assert (count_alerts(0), count_alerts(0.8 * create_embedding(1))) == ((1, 1), (0, 1))


def test_watched_rule_applies_only_to_its_cameras():
    site = RuleEngineHarness({"when": "watched", "name": "vip", "cameras": ["hall"]}, watches=[(1, None)])
    assert [
        (alert.rule, alert.camera)
        for alert in site.observe_tracklets(create_tracklet(1, "door", 1, 0), create_tracklet(1, "hall", 1, 9))
    ] == [("vip", "hall")]


def test_alert_on_misleading_first_crop_is_withdrawn():
    impostor = create_tracklet(2, "door", 1, 0)
    impostor[0] = dataclasses.replace(impostor[0], embedding=create_embedding(1), quality=0.2)
    alert, withdrawal = RuleEngineHarness(watches=[(1, None)]).observe_tracklets(impostor)
    assert (withdrawal.withdraws, withdrawal.crop_jpeg) == (alert.id, None)
    assert withdrawal.id != alert.id


def test_identity_watch_follows_merge_and_split_withdraws_alert():
    site = RuleEngineHarness(watches=[(77, 2)])
    site.observe_tracklets(create_tracklet(1, "door", 1, 0))
    assert len(site.observe_tracklets(create_tracklet(2, "hall", 1, 100))) == 1
    site.rules.process_events(site.matcher.apply_command(Command("m", "merge", 1, 2)))
    assert not site.observe_tracklets(later := create_tracklet(3, "yard", 1, 200))
    (alert,) = site.rules.process_events(site.matcher.apply_command(Command("n", "merge", 1, 3)))
    assert alert.identity == 1
    assert [withdrawal.withdraws for withdrawal in site.split_tracklet(1, later[0])] == [alert.id]


def create_followed_watch():
    """Return a harness whose watch matched in the door and followed a link to the hall, and the hall's tracklet.

    Both views have a common part, which links them. Only the door's view resembles the watch.
    """
    site, control_site, common = RuleEngineHarness(), RuleEngineHarness(), create_embedding(50)
    watch = Watch("w", "label", 0, 1e9, None, "test", l2_normalise(create_embedding(1) + 0.5 * common), [])
    for harness in (site, control_site):
        harness.rules.set_watches([watch])
    hall_tracklet = create_tracklet(50, "hall", 1, 10)
    assert not control_site.observe_tracklets(hall_tracklet)
    alerts = site.observe_tracklets(create_tracklet(1, "door", 1, 0, camera_bias=1.5 * common), hall_tracklet)
    assert [(alert.camera, alert.identity, alert.withdraws) for alert in alerts] == [
        ("door", 1, None),
        ("hall", 1, None),
    ]
    return site, hall_tracklet, alerts


def test_image_watch_follows_identity_to_other_camera():
    site, _, (_, followed) = create_followed_watch()
    assert followed.confidence >= site.site.alerts.watch_probability


@pytest.mark.parametrize("split_camera", ["door", "hall"])
def test_followed_alert_is_withdrawn_when_link_is_undone(split_camera):
    site, hall_tracklet, (_, followed) = create_followed_watch()
    observation = hall_tracklet[0] if split_camera == "hall" else create_tracklet(1, "door", 1, 0)[0]
    assert [alert.withdraws for alert in site.split_tracklet(1, observation)] == [followed.id]


def test_image_watch_follows_manual_merge_of_dissimilar_views():
    site = RuleEngineHarness(watches=[(1, None)])
    tracklets = [create_tracklet(person, camera, 1, 4 * person) for person, camera in enumerate(("door", "hall"), 1)]
    assert [alert.camera for alert in site.observe_tracklets(*tracklets)] == ["door"]
    (alert,) = site.rules.process_events(site.matcher.apply_command(Command("m", "merge", 1, 2)))
    assert (alert.camera, alert.withdraws) == ("hall", None)
    assert alert.confidence > 0.9


def test_moves_rule_alerts_once_in_its_direction_and_time_limit():
    site = RuleEngineHarness({"when": "moves", "from": ["door"], "to": ["hall"], "seconds": 100})
    assert not site.observe_tracklets(
        create_tracklet(2, "hall", 1, 0), create_tracklet(2, "door", 1, 10), create_tracklet(1, "door", 2, 20)
    )
    (alert,) = site.observe_tracklets(
        create_tracklet(1, "hall", 2, 30), create_tracklet(1, "hall", 3, 40), create_tracklet(1, "hall", 4, 90)
    )
    assert (alert.camera, alert.time, alert.identity) == ("hall", 30, 2)
    assert not site.observe_tracklets(create_tracklet(2, "hall", 5, 300))
    assert len(site.observe_tracklets(create_tracklet(1, "door", 3, 400), create_tracklet(1, "hall", 6, 410))) == 1


def test_moves_rule_alerts_after_reclustering_and_withdraws_after_split():
    site, later = (
        RuleEngineHarness({"when": "moves", "from": ["door"], "to": ["hall"]}),
        create_tracklet(1, "hall", 1, 10),
    )
    later[0] = dataclasses.replace(later[0], embedding=create_embedding(99), quality=0.1)
    (alert,) = site.observe_tracklets(create_tracklet(1, "door", 1, 0), later)
    assert [withdrawal.withdraws for withdrawal in site.split_tracklet(1, later[0])] == [alert.id]


def test_enters_rule_alerts_again_only_after_absence():
    site = RuleEngineHarness({"when": "enters", "cameras": ["door"], "zone": ZONE})
    site.observe_tracklets(create_tracklet(1, "door", 1, 0))
    assert [(alert.time, alert.crop_jpeg) for alert in site.send_presences("enters", 1, 1, 2, 20, 80)] == [
        (1, b"now"),
        (80, b"now"),
    ]


@pytest.mark.parametrize(("person", "resume_time", "expected"), [(1, 8, [10]), (2, 8, [18]), (1, 20, [30])])
def test_stays_rule_continues_across_tracks_but_not_across_gap_or_person(person, resume_time, expected):
    site = RuleEngineHarness({"when": "stays", "seconds": 10})
    site.observe_tracklets(create_tracklet(1, "door", 1, 0))
    assert not site.send_presences("stays", 1, *range(7))
    site.observe_tracklets(create_tracklet(person, "door", 2, resume_time))
    assert [alert.time for alert in site.send_presences("stays", 2, *range(resume_time, 60))] == expected


def test_silent_rule_alerts_once_per_outage():
    rules = RuleEngineHarness({"when": "silent", "seconds": 10, "cameras": ["door"]}).rules
    frame_and_check_times = [(-1e9, 5), (0, 11), (0, 50), (59, 60), (59, 70)]
    alerts = [
        alert
        for last, now in frame_and_check_times
        for alert in rules.check_camera_silence({"door": last, "hall": 0}, 0, now)
    ]
    assert [(alert.camera, alert.time) for alert in alerts] == [("door", 11), ("door", 70)]
    assert alerts[0].id != alerts[1].id


def test_enters_rule_alerts_for_concurrent_tracks_with_same_identity():
    site = RuleEngineHarness({"when": "enters"})
    site.observe_tracklets(create_tracklet(1, "door", 1, 0), create_tracklet(1, "door", 2, 4))
    assert len(site.matcher.gallery.members) == 1
    assert [alert.track for alert in site.send_presences("enters", 1, 4, 5)] == [1]
    assert [alert.track for alert in site.send_presences("enters", 2, 5, 6)] == [2]
    assert [visit.tracks for visit in site.rules.visits] == [[1], [2]]


def create_linked_visit(rule):
    """Return a harness in which tracks 1 to 3 share one visit, and the first observation of each track."""
    site, first_observations = RuleEngineHarness(rule), []
    for track in (1, 2, 3):
        site.observe_tracklets(tracklet := create_tracklet(1, "door", track, 4 * track))
        site.send_presences(rule["when"], track, 4 * track, 4 * track + 2)
        first_observations.append(tracklet[0])
    assert [visit.tracks for visit in site.rules.visits] == [[1, 2, 3]]
    return site, first_observations


@pytest.mark.parametrize(
    ("split_index", "expected_track", "expected_visits"),
    [(0, 2, [[1], [2, 3]]), (1, 2, [[1, 3], [2]]), (2, 3, [[1, 2], [3]])],
)
def test_enters_rule_alerts_for_track_that_split_removes_from_visit(split_index, expected_track, expected_visits):
    site, observations = create_linked_visit({"when": "enters"})
    (alert,) = site.split_tracklet(1, observations[split_index])
    assert (alert.track, alert.crop_jpeg, alert.withdraws) == (expected_track, create_fake_jpeg(1), None)
    assert [visit.tracks for visit in site.rules.visits] == expected_visits
    assert not site.send_presences("enters", 3, 15)


def test_stays_rule_restarts_count_for_track_that_split_removes_from_visit():
    site, observations = create_linked_visit({"when": "stays", "seconds": 20})
    assert not site.split_tracklet(1, observations[2])
    assert [alert.time for alert in site.send_presences("stays", 3, *range(15, 60))] == [35]


def test_watched_rule_alerts_for_track_that_split_removes_from_visit():
    site, second_tracklet = RuleEngineHarness(watches=[(1, None)]), create_tracklet(1, "door", 2, 4)
    assert [alert.track for alert in site.observe_tracklets(create_tracklet(1, "door", 1, 0), second_tracklet)] == [1]
    assert [alert.track for alert in site.split_tracklet(1, second_tracklet[0])] == [2]
