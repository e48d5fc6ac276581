"""Reading features that another program extracted, from an .npz file."""

import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosscam.common.arrays import Floats
from crosscam.errors import CrosscamError
from crosscam.evaluation.retrieval import Labels, stack_features, validate_labels

FEATURE_KEYS = ("query_features", "gallery_features")
LABEL_KEYS = ("query_ids", "query_cameras", "gallery_ids", "gallery_cameras")


@dataclass(frozen=True)
class FeatureFile:
    path: Path
    features: Floats
    """The queries' features, followed by the gallery's."""
    query_count: int
    labels: tuple[Labels, Labels] | None
    """Those of the queries and of the gallery. None unless the file has all of `LABEL_KEYS`."""
    missing_label_keys: tuple[str, ...]

    @property
    def gallery_size(self) -> int:
        return len(self.features) - self.query_count

    def require_labels(self) -> tuple[Labels, Labels]:
        if self.labels is None:
            raise CrosscamError(f"{self.path} lacks the arrays {', '.join(self.missing_label_keys)}")
        return self.labels


def read_feature_file(path: Path) -> FeatureFile:
    """Read and validate the arrays `FEATURE_KEYS`, and the optional arrays `LABEL_KEYS`."""
    if not path.exists():
        raise CrosscamError(f"{path} does not exist")
    if not zipfile.is_zipfile(path):
        raise CrosscamError(f"{path}: expected an .npz file with the arrays {', '.join(FEATURE_KEYS)}")
    with np.load(path) as file:
        if missing_feature_keys := [key for key in FEATURE_KEYS if key not in file]:
            raise CrosscamError(f"{path} lacks the arrays {', '.join(missing_feature_keys)}")
        query_features, gallery_features = (_read_numeric_array(file, key, path) for key in FEATURE_KEYS)
        features = stack_features(query_features, gallery_features)
        missing_label_keys, labels = tuple(key for key in LABEL_KEYS if key not in file), None
        if not missing_label_keys:
            arrays = [_read_numeric_array(file, key, path) for key in LABEL_KEYS]
            labels = (
                validate_labels("query", len(query_features), *arrays[:2]),
                validate_labels("gallery", len(gallery_features), *arrays[2:]),
            )
    return FeatureFile(path, features, len(query_features), labels, missing_label_keys)


def _read_numeric_array(file: np.lib.npyio.NpzFile, key: str, path: Path) -> NDArray[Any]:
    try:
        values = np.asarray(file[key])
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise CrosscamError(f"{path}: cannot read {key}: {error}") from None
    if values.dtype.kind not in "fiu":
        raise CrosscamError(f"{path}: expected numbers in {key}, found {values.dtype}")
    if not np.isfinite(values).all():
        raise CrosscamError(f"{path}: {key} holds NaN or infinite values")
    return values
