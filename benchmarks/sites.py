"""Linking accuracy on labelled sites, as the mean and the worst over variants of their footage.

Usage: sites.py SITES [PART...]
SITES contains one directory per site, with <camera>.mp4 and gt/<camera>.txt. The parts are scores, handoffs,
impostors, ablation, sensitivity and degradation; the default is all of them. It needs ffmpeg.
Each variant is ingested once, and its messages are then replayed through the matcher.
"""

import dataclasses
import itertools
import subprocess
import sys
import tempfile
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from confidence import format_calibration, list_outcomes

from crosscam.common.mot_rows import BOX, FRAME, IDENTITY
from crosscam.config.site import Site
from crosscam.detection.detections import compute_iou_matrix
from crosscam.evaluation.site import score_site
from crosscam.export.mot import read_mot_directory
from crosscam.inference.device import choose_device
from crosscam.linking.appearance_model import load_appearance_model
from crosscam.linking.matcher import Matcher, MatcherModels
from crosscam.linking.scheduler import replay_messages
from crosscam.linking.terms.defaults import build_terms
from crosscam.messages.types import Observation
from crosscam_workers.offline.offline_ingest import ingest_offline
from crosscam_workers.runtime.models import load_models

HANDOFF_DELAY_SECONDS = 200.0


class Variant(NamedTuple):
    options: str = ""
    """For FFmpeg. Without any, the footage is not encoded again."""
    skipped_frame_count: int = 0
    alters_first_camera_only: bool = False
    box_scale: int = 1
    """The factor from the variant's pixels to those of the ground truth."""
    fps: int = 5
    quantise: bool = True


VARIANTS = [Variant(), Variant(quantise=False)] + [
    Variant(f"-vf trim=start_frame={count},setpts=PTS-STARTPTS -crf {crf}", count)
    for count, crf in enumerate((18, 20, 23, 26), 1)
]
DEGRADATIONS = {
    "colour cast on one camera": Variant("-vf colorchannelmixer=rr=1.15:bb=0.75", alters_first_camera_only=True),
    "half the resolution": Variant("-vf scale=iw/2:ih/2", box_scale=2),
    "grey night video": Variant("-vf hue=s=0,eq=gamma=0.7,noise=c0s=12:c0f=t"),
    "heavy compression": Variant("-crf 38"),
    "3 frames per second": Variant(fps=3),
}


def create_site(sources=("any",), fps=5, quantise=True, **sections):
    cameras, detector = [{"source": source} for source in sources], {"fps": fps, "quantise": quantise}
    return Site(cameras=cameras, detector=detector, embedder={"quantise": quantise}, **sections)


@cache
def get_models(quantise=True):
    return load_models(create_site(quantise=quantise), choose_device(), [])


@cache
def ingest_variant(site, variant):
    with tempfile.TemporaryDirectory() as directory:
        videos = sorted(site.glob("*.mp4"))
        for index, video in enumerate(videos[:1] if variant.alters_first_camera_only else videos):
            if variant.options:
                videos[index] = Path(directory, video.name)
                options = ["-preset", "ultrafast", *variant.options.split()]
                subprocess.run(["ffmpeg", "-v", "error", "-i", video, *options, videos[index]], check=True)
        settings = create_site(videos, variant.fps, variant.quantise)
        return ingest_offline(settings, get_models(variant.quantise))


@cache
def load_ground_truth(site):
    return read_mot_directory(site / "gt")


def link_messages(messages, omitted_terms=(), **matcher_settings):
    """Return the matcher and its events."""
    site = create_site(matcher=matcher_settings)
    model = load_appearance_model(site.embedder)
    terms = [term for name, term in build_terms(model, get_models().patch_model).items() if name not in omitted_terms]
    matcher = Matcher(site, MatcherModels(model, terms))
    return matcher, replay_messages(matcher, messages)


def score_events(site, variant, events, delay=np.inf):
    results = ingest_variant(site, variant).results
    results.replace_events(events)
    tables = results.read_labelled_boxes(delay)
    for table in tables.values():
        table[:, BOX] *= variant.box_scale
        table[:, FRAME] += variant.skipped_frame_count
    return score_site(load_ground_truth(site), tables)


def compute_idf1(site, variant, **options):
    return score_events(site, variant, link_messages(ingest_variant(site, variant).messages, **options)[1])["IDF1"]


def format_spread(values):
    return f"mean {np.mean(values):.1f}, from {min(values):.1f} to {max(values):.1f}"


def shift_message(message, seconds):
    def shift_point(point):
        return point._replace(time=point.time + seconds)

    if isinstance(message, Observation):
        changes = {"since": message.since + seconds, "point": shift_point(message.point)}
    else:
        changes = {"points": tuple((track, shift_point(point)) for track, point in message.points)}
    return dataclasses.replace(message, time=message.time + seconds, **changes)


def find_true_identities(site, variant):
    """Map each tracklet's key to the person whom its crops overlap most, or to None."""
    votes = defaultdict(lambda: defaultdict(float))
    for observation in ingest_variant(site, variant).observations:
        rows = load_ground_truth(site)[observation.camera]
        rows = rows[rows[:, FRAME] == observation.frame + variant.skipped_frame_count]
        ious = compute_iou_matrix(np.array([observation.box]), rows[:, BOX])[0]
        votes[observation.key][rows[ious.argmax(), IDENTITY] if ious.max(initial=0) > 0.3 else None] += (
            observation.quality
        )
    return {key: max(people, key=people.get) for key, people in votes.items()}


def print_scores(sites):
    outcomes = []
    for site in sites:
        columns = defaultdict(list)
        for variant in VARIANTS:
            ingest_result = ingest_variant(site, variant)
            events = link_messages(ingest_result.messages)[1]
            outcomes += list_outcomes(events, find_true_identities(site, variant))
            scores = score_events(site, variant, events)
            for name in ("IDF1", "HOTA", "link_precision", "link_recall"):
                columns[name].append(scores[name])
            columns["people"].append(len(ingest_result.results.list_visit_intervals()))
            columns["live IDF1"].append(score_events(site, variant, events, delay=2)["IDF1"])
        for name, values in columns.items():
            print(site.name, name, format_spread(values), f"(unaltered {values[0]:.1f})", flush=True)
    print(format_calibration(outcomes))


def compute_handoff_idf1(site, variant):
    """Return the IDF1 when the last camera is delayed to start after the others have ended."""
    delayed_camera, messages = list(load_ground_truth(site))[-1], ingest_variant(site, variant).messages
    delayed = [shift_message(one, HANDOFF_DELAY_SECONDS) for one in messages if one.camera == delayed_camera]
    offset = HANDOFF_DELAY_SECONDS + 1e-6
    events = [
        dataclasses.replace(event, since=event.since - offset, until=event.until and event.until - offset)
        if event.camera == delayed_camera
        else event
        for event in link_messages([one for one in messages if one.camera != delayed_camera] + delayed)[1]
    ]
    return score_events(site, variant, events)["IDF1"]


def print_handoffs(sites):
    for site in sites:
        print(
            site.name, "hand-off IDF1", format_spread([compute_handoff_idf1(site, one) for one in VARIANTS]), flush=True
        )


def count_impostor_links(sites, variant, **options):
    """Link each pair of cameras from different sites as one site. Return the numbers of links and of homographies."""
    link_count = plane_count = 0
    for pair in itertools.combinations(sites, 2):
        streams = [ingest_variant(site, variant).messages for site in pair]
        messages = [shift_message(one, streams[0][0].time - stream[0].time) for stream in streams for one in stream]
        for cameras in itertools.product(*map(load_ground_truth, pair)):
            selected = sorted((one for one in messages if one.camera in cameras), key=lambda one: one.time)
            matcher = link_messages(selected, **options)[0]
            link_count += len(matcher.gallery.index) - len(matcher.gallery.members)
            plane_count += len(matcher.graph.list_overlapping_cameras(cameras[0]))
    return link_count, plane_count


def print_impostor_links(sites):
    print("impostor links and homographies", [count_impostor_links(sites, variant) for variant in VARIANTS], flush=True)


def print_mean_scores(label, sites, **options):
    scores = [format_spread([compute_idf1(site, variant, **options) for variant in VARIANTS]) for site in sites]
    print(f"{label}: IDF1", scores, flush=True)


def print_ablation(sites):
    for omitted_terms in (["geometry"], ["continuity", "motion"], ["geometry", "continuity", "motion"], ["dpml"]):
        print_mean_scores(f"without {', '.join(omitted_terms)}", sites, omitted_terms=omitted_terms)


def print_sensitivity(sites):
    for probability in (0.5, 0.9):
        print_mean_scores(f"link_probability {probability}", sites, link_probability=probability)


def print_degradation_scores(sites):
    for name, variant in DEGRADATIONS.items():
        scores = [compute_idf1(site, variant) for site in sites]
        print(
            f"{name}: IDF1 {scores}; impostor links and homographies", count_impostor_links(sites, variant), flush=True
        )


if __name__ == "__main__":
    parts = {
        "scores": print_scores,
        "handoffs": print_handoffs,
        "impostors": print_impostor_links,
        "ablation": print_ablation,
        "sensitivity": print_sensitivity,
        "degradation": print_degradation_scores,
    }
    for part in sys.argv[2:] or parts:
        parts[part](sorted(path.parent for path in Path(sys.argv[1]).glob("*/gt")))
