"""Synthetic observations of synthetic people."""

import numpy as np

from crosscam.common.arrays import l2_normalise
from crosscam.messages.types import Observation


def create_embedding(person, size=256):
    return l2_normalise(np.random.default_rng(person).normal(size=size)).astype(np.float32)


def create_fake_jpeg(person):
    """Return bytes that replace a JPEG and can be searched for in a file."""
    return f"picture of {person};".encode() * 100


class SyntheticModels:
    """Reads the person from each fake JPEG. Another `tag` gives every person another embedding."""

    patch_model = None

    def __init__(self, tag="test"):
        self.tag = tag

    def create_embedding(self, person):
        return create_embedding(person) if self.tag == "test" else create_embedding([person, 5], 64)

    def embed_jpegs(self, jpegs):
        people = [int(jpeg.split(b";")[0].split()[-1]) for jpeg in jpegs]
        return np.array([self.create_embedding(person) for person in people]), [None] * len(jpegs)


def create_observation(person, camera, track, time, since=None, beside=(), quality=0.8, camera_bias=0):
    """`camera_bias` is a vector that the camera adds to every embedding."""
    noise = create_embedding([person, track, round(time * 100)])
    embedding = l2_normalise(create_embedding(person) + 0.4 * noise + camera_bias)
    since = time if since is None else since
    return Observation(
        camera,
        track,
        round(time * 25) + 1,
        time,
        since,
        (0, 0, 40, 100),
        quality,
        tuple(beside),
        "test",
        embedding,
        (1, 0, 0),
        crop_jpeg=create_fake_jpeg(person),
        context_jpeg=f"context of {camera} {track}.".encode() * 40 if time == since else None,
    )


def create_tracklet(person, camera, track, start, seconds=3, **options):
    return [
        create_observation(person, camera, track, start + step / 2, start, **options)
        for step in range(round(2 * seconds))
    ]
