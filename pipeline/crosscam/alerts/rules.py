"""The rule engine, which derives alerts and withdrawals from the gallery. It uses no threads, clocks or Redis."""

import math
from collections.abc import Iterable, Mapping, Sequence

from crosscam.alerts.visits import Visit, VisitStore
from crosscam.alerts.watch_matcher import WatchMatcher
from crosscam.config.site import Rule, Site
from crosscam.linking.matcher import Matcher
from crosscam.linking.tracklet import Tracklet
from crosscam.messages.alert import Alert
from crosscam.messages.types import Box, Event, Presence, Watch, convert_xyxy_to_xywh

_VISIT_RETENTION_SECONDS = 600
"""How long an ended visit is kept, so that its alert can be withdrawn and delayed messages can continue it."""
_WITHDRAWAL_FACTOR = 0.1
"""An alert is withdrawn when its probability falls below this fraction of the threshold."""
_MAX_PRESENCE_GAP_SECONDS = 5
_DEFAULT_RULES = (Rule(when="watched"), Rule(when="silent", seconds=30))
"""Each applies unless the site file has a rule of the same kind."""
RuleMatches = Mapping[str, float] | Mapping[None, float]
"""The confidence of each match, by watch id. A rule without watches uses the key None."""


class RuleEngine:
    def __init__(self, site: Site, matcher: Matcher, visits: VisitStore, merge_targets: Mapping[str, int]) -> None:
        """Create an engine. `merge_targets` maps a watch id to the identity that its identity was merged into."""
        configured_kinds = {rule.when for rule in site.rules}
        default_rules = [rule for rule in _DEFAULT_RULES if rule.when not in configured_kinds]
        self._rules = {rule.label: rule for rule in (*default_rules, *site.rules)}
        self._settings, self._matcher, self._gallery = site.alerts, matcher, matcher.gallery
        self.visits, self.merge_targets = visits, dict(merge_targets)
        self._watches: dict[str, Watch] = {}
        self._watch_matcher = WatchMatcher(matcher, [])

    @property
    def watches(self) -> Iterable[Watch]:
        return self._watches.values()

    def set_watches(self, watches: Sequence[Watch]) -> None:
        self._watches = {watch.id: watch for watch in watches}
        self._watch_matcher = WatchMatcher(self._matcher, watches)
        self.merge_targets = {
            watch: identity for watch, identity in self.merge_targets.items() if watch in self._watches
        }

    def process_tracklet(self, tracklet: Tracklet) -> list[Alert]:
        """Evaluate the `watched` and `moves` rules after `tracklet` has gained a crop or changed identity."""
        alerts: list[Alert] = []
        for rule in self._rules.values():
            if rule.when in ("watched", "moves") and rule.applies_to_camera(tracklet.interval.camera):
                for visit in self.visits.find_visits(tracklet.interval.camera, rule.label):
                    alerts += self._withdraw_if_invalid(visit) if visit.basis == tracklet.key else ()
                for watch, confidence in self._evaluate_rule(rule, tracklet).items():
                    visit = self._update_visit(rule, watch, tracklet, tracklet.interval.end)
                    if not visit.alerted:
                        crop = tracklet.exemplar
                        alerts.append(
                            self._create_alert(visit, tracklet, crop.time, confidence, crop.box, crop.crop_jpeg)
                        )
        return alerts

    def process_events(self, events: Iterable[Event]) -> list[Alert]:
        revisions, alerts = [event for event in events if event.kind in ("merge", "split")], list[Alert]()
        for event in revisions:
            for watch in self._watches.values() if event.kind == "merge" else ():
                if self.merge_targets.get(watch.id, watch.identity) == event.previous:
                    self.merge_targets[watch.id] = event.identity
        identities = [event.identity for event in revisions]
        if splits := [event for event in revisions if event.kind == "split"]:
            identities += [event.previous for event in splits if event.previous]
            for visit in self.visits:
                if len(visit.tracks) > 1:
                    alerts += self._split_visit(visit)
                basis = visit.basis and self._gallery.find_tracklet(visit.basis)
                alerts += self._withdraw_if_invalid(visit) if basis and basis.identity in identities else ()
        min_end_time = self._matcher.time - self._settings.visit_gap_seconds
        for identity in dict.fromkeys(identities):
            for tracklet in self._gallery.members.get(identity, ()):
                alerts += self.process_tracklet(tracklet) if tracklet.interval.end >= min_end_time else ()
        return alerts

    def process_presence(self, presence: Presence) -> list[Alert]:
        rule, tracklet = (
            self._rules.get(presence.rule),
            self._gallery.get_latest_tracklet(presence.camera, presence.track),
        )
        if not rule or not tracklet:
            return []
        visit = self._update_visit(rule, None, tracklet, presence.time, is_presence=True)
        if visit.alerted or presence.time - visit.unbroken_since < (rule.seconds or 0):
            return []
        return [self._create_alert(visit, tracklet, presence.time, presence.score, presence.box, presence.crop_jpeg)]

    def check_camera_silence(self, last_frame_times: Mapping[str, float], start_time: float, now: float) -> list[Alert]:
        """Evaluate the `silent` rules. All times are site times, and no silence begins before `start_time`."""
        alerts = []
        for rule in (rule for rule in self._rules.values() if rule.when == "silent"):
            for camera in filter(rule.applies_to_camera, last_frame_times):
                is_silent = now - max(last_frame_times[camera], start_time) >= (rule.seconds or 0)
                open_visits = self.visits.find_visits(camera, rule.label)
                if is_silent and not open_visits:
                    visit = Visit(rule.label, rule.when, camera, None, [], now, now, now, alerted=True)
                    self.visits.save_visit(visit)
                    alerts.append(Alert(visit.id, rule.label, rule.when, camera, now, 1.0))
                elif open_visits and last_frame_times[camera] > open_visits[0].opened:
                    self.visits.close_visit(open_visits[0])
        return alerts

    def expire_visits(self) -> None:
        """Close the visits of people who have left or have been erased, and those of removed rules."""
        retention_seconds = self._settings.visit_gap_seconds + _VISIT_RETENTION_SECONDS
        for visit in self.visits:
            latest = self._gallery.get_latest_tracklet(visit.camera, visit.tracks[-1]) if visit.tracks else None
            has_left = not latest or max(visit.seen, latest.interval.end) < self._matcher.time - retention_seconds
            if visit.rule not in self._rules or (visit.tracks and has_left):
                self.visits.close_visit(visit)

    def _evaluate_rule(self, rule: Rule, tracklet: Tracklet, probability_factor: float = 1.0) -> RuleMatches:
        if rule.when == "moves":
            return self._match_movement(rule, tracklet)
        min_probability = probability_factor * self._settings.watch_probability
        return self._watch_matcher.match_tracklet(tracklet, self.merge_targets, min_probability)

    def _match_movement(self, rule: Rule, arrival: Tracklet) -> RuleMatches:
        """Match if `arrival` is the person's first visit to its camera since leaving one of `rule.origins`."""
        interval = arrival.interval
        earlier_tracklets = [
            other for other in self._gallery.members[arrival.identity] if other.interval.start < interval.start
        ]
        origin_tracklets = [other for other in earlier_tracklets if other.interval.camera in rule.origins]
        if not origin_tracklets:
            return {}
        departure_time = max(other.interval.end for other in origin_tracklets)
        has_returned_before = any(
            other.interval.camera == interval.camera
            and departure_time < other.interval.end < interval.start - self._settings.visit_gap_seconds
            for other in earlier_tracklets
        )
        if has_returned_before or interval.start - departure_time > (rule.seconds or math.inf):
            return {}
        return {None: self._matcher.compute_link_probability(arrival, origin_tracklets)}

    def _split_visit(self, visit: Visit) -> list[Alert]:
        """Remove the tracks that joined `visit` through a link that a split has undone.

        Under `enters`, each removed track arrives again at once, since it may already have ended. Under other rules,
        its next presence or evaluation starts or continues a visit.
        """
        last_track, kept_tracks, removed_tracklets = visit.tracks[-1], visit.tracks[:1], list[Tracklet]()
        for track in visit.tracks[1:]:
            tracklet = self._gallery.get_latest_tracklet(visit.camera, track)
            if tracklet and self._is_unlinked(tracklet, kept_tracks):
                removed_tracklets.append(tracklet)
            else:
                kept_tracks.append(track)
        if removed_tracklets:
            visit.tracks = kept_tracks
            self.visits.save_visit(visit)
        rule, alerts = self._rules.get(visit.rule), list[Alert]()
        if not rule or rule.when != "enters":
            return alerts
        for tracklet in removed_tracklets:
            time = visit.seen if tracklet.interval.track == last_track else min(visit.seen, tracklet.interval.end)
            new_visit, crop = self._update_visit(rule, None, tracklet, time), tracklet.exemplar
            if not new_visit.alerted:
                alerts.append(
                    self._create_alert(new_visit, tracklet, crop.time, crop.quality, crop.box, crop.crop_jpeg)
                )
        return alerts

    def _is_unlinked(self, tracklet: Tracklet, tracks: Sequence[int]) -> bool:
        """Return whether `tracks` are in the gallery, but none has a tracklet with the identity of `tracklet`."""
        camera = tracklet.interval.camera
        return any(self._gallery.get_latest_tracklet(camera, track) for track in tracks) and not any(
            other.interval.camera == camera and other.interval.track in tracks
            for other in self._gallery.members[tracklet.identity]
        )

    def _update_visit(
        self, rule: Rule, watch: str | None, tracklet: Tracklet, time: float, *, is_presence: bool = False
    ) -> Visit:
        """Return the visit that `tracklet` continues at `time`, or a new one. The track's own visit has priority."""
        camera, track = tracklet.interval[:2]
        for visit in sorted(self.visits.find_visits(camera, rule.label), key=lambda visit: track not in visit.tracks):
            # Presences arrive in time order, so another track's presence at or before `seen` is a second person.
            is_concurrent = is_presence and track not in visit.tracks and time <= visit.seen
            if (
                visit.watch == watch
                and not is_concurrent
                and self._is_same_visit(visit, tracklet, time, bool(rule.zone))
            ):
                break
        else:
            visit = Visit(rule.label, rule.when, camera, watch, [track], time, time, time)
        if time - visit.seen > _MAX_PRESENCE_GAP_SECONDS:
            visit.unbroken_since = time
        visit.seen = max(visit.seen, time)
        visit.tracks += [] if track in visit.tracks else [track]
        self.visits.save_visit(visit)
        return visit

    def _is_same_visit(self, visit: Visit, tracklet: Tracklet, time: float, has_zone: bool) -> bool:
        """Return whether `tracklet` continues `visit`. One track is one visit, unless it re-enters a zone."""
        is_recent = time - visit.seen <= self._settings.visit_gap_seconds
        if tracklet.interval.track in visit.tracks:
            return is_recent or not has_zone
        latest = is_recent and visit.tracks and self._gallery.get_latest_tracklet(visit.camera, visit.tracks[-1])
        return isinstance(latest, Tracklet) and latest.identity == tracklet.identity

    def _create_alert(
        self, visit: Visit, tracklet: Tracklet, time: float, confidence: float, box: Box, crop: bytes
    ) -> Alert:
        visit.alerted, visit.basis = True, tracklet.key
        label = self._watches[visit.watch].label if visit.watch else None
        return Alert(
            id=visit.id,
            rule=visit.rule,
            when=visit.when,
            camera=visit.camera,
            time=time,
            confidence=round(confidence, 3),
            identity=tracklet.identity,
            track=tracklet.interval.track,
            since=tracklet.interval.start,
            box=convert_xyxy_to_xywh(box),
            watch=visit.watch,
            label=label,
            crop_jpeg=crop,
        )

    def _withdraw_if_invalid(self, visit: Visit) -> list[Alert]:
        """Withdraw an alert whose rule no longer matches, unless its watch or tracklet no longer exists."""
        rule, basis = self._rules.get(visit.rule), visit.basis and self._gallery.find_tracklet(visit.basis)
        can_evaluate = visit.watch in self._watches if visit.watch else visit.when == "moves"
        if not (rule and basis and can_evaluate) or visit.watch in self._evaluate_rule(rule, basis, _WITHDRAWAL_FACTOR):
            return []
        self.visits.close_visit(visit)
        return [visit.create_withdrawal(self._matcher.time, basis.identity)]
