"""Market-1501's gallery as tracks of observations, for benchmarks that need many real identities."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from crosscam.common.arrays import l2_normalise
from crosscam.common.dataset_files import DatasetFiles
from crosscam.config.site import EmbedderSettings
from crosscam.datasets.market import GALLERY_DIRECTORY, QUERY_DIRECTORY, read_market_split
from crosscam.embedding.embedder import load_embedder
from crosscam.embedding.observation_builder import load_patch_model
from crosscam.evaluation.extraction import FeatureExtractor, extract_features
from crosscam.inference.device import choose_device
from crosscam.messages.types import Observation


class CropFeatures(NamedTuple):
    features: np.ndarray
    patches: list
    identities: np.ndarray
    cameras: np.ndarray
    patch_model: object = None


def load_crop_features(path, part="gallery"):
    """Load features from an .npz file, or compute them from the dataset with the shipped embedder. Omit distractors."""
    if Path(path).suffix == ".npz":
        features, identities, cameras = (np.load(path)[f"{part}_{name}"] for name in ("features", "ids", "cameras"))
        is_labelled = identities > 0
        return CropFeatures(
            l2_normalise(features[is_labelled].astype(np.float32)),
            [None] * is_labelled.sum(),
            identities[is_labelled],
            cameras[is_labelled],
        )
    split = read_market_split(DatasetFiles(Path(path)), GALLERY_DIRECTORY if part == "gallery" else QUERY_DIRECTORY)
    split = split.select_rows(np.flatnonzero(split.identities > 0))
    embedder = load_embedder(EmbedderSettings(), choose_device())
    patch_model = load_patch_model(EmbedderSettings(), embedder)
    features = extract_features(
        [split],
        FeatureExtractor.from_embedder(embedder, with_patches=True).with_reduction(patch_model),
        lambda *_: None,
    )
    return CropFeatures(*features, split.identities, split.cameras, patch_model)


def create_shuffled_tracks(crops):
    """Return `(identity, camera, crop rows)` for each pair of identity and camera, in a seeded random order."""
    pairs = np.random.default_rng(0).permutation(np.unique(np.column_stack([crops.identities, crops.cameras]), axis=0))
    return [
        (identity, camera, np.flatnonzero((crops.identities == identity) & (crops.cameras == camera)))
        for identity, camera in pairs
    ]


def create_observations(features, patches, camera, track, since, seconds, **jpeg_fields):
    """Return the observations of one track, evenly spaced over `seconds`."""
    track_fields = {
        "camera": str(camera),
        "track": track,
        "since": since,
        "box": (0, 0, 1, 1),
        "beside": (),
        "view": (0, 0, 0),
    }
    return [
        Observation(
            frame=frame, time=since + seconds * frame / len(features), quality=0.8, embedder="benchmark",
            embedding=embedding, patches=patch_features, **track_fields, **jpeg_fields,
        )
        for frame, (embedding, patch_features) in enumerate(zip(features, patches, strict=True))
    ]  # fmt: skip


def convert_tracks_to_observations(crops, tracks, seconds):
    """Return the observations of consecutive tracks that last `seconds` each, numbered from 0."""
    return [
        observation
        for track, (_, camera, rows) in enumerate(tracks)
        for observation in create_observations(
            crops.features[rows], [crops.patches[row] for row in rows], camera, track, track * seconds, seconds
        )
    ]


class SyntheticTracks:
    """An unbounded sequence of tracks. The first epoch consists of Market-1501's own identities.

    In later epochs, each identity's mean is sampled from a Gaussian fitted to the real identity means, which gives
    realistic impostor similarities. The crops keep the real identity's offsets from its mean.
    """

    def __init__(self, crops):
        self._features, self._tracks = crops.features, sorted(create_shuffled_tracks(crops), key=lambda track: track[0])
        identities, self._identity_indices = np.unique(crops.identities, return_inverse=True)
        self._means = np.array([crops.features[crops.identities == identity].mean(0) for identity in identities])

    def __iter__(self):
        """Yield `((epoch, identity), features)` for each track. The tracks of one identity are consecutive."""
        means, centre = self._means, self._means.mean(0)
        for epoch in range(10**9):
            weights = np.random.default_rng(epoch).normal(0, len(means) ** -0.5, (len(means), len(means)))
            offsets = (centre + weights @ (means - centre) - means).astype(np.float32) * bool(epoch)
            features = l2_normalise(self._features + offsets[self._identity_indices])
            for identity, _, rows in self._tracks:
                yield (epoch, identity), features[rows]


class StubModels:
    """Replaces `LazyModels` in roles that receive precomputed features."""

    tag, patch_model, embed_jpegs = "benchmark", None, None
