"""The choices of `crosscam eval` and `crosscam reproduce`. The CLI imports this module, so it has no heavy imports."""

from enum import StrEnum


class Dataset(StrEnum):
    market1501 = "market1501"
    mars = "mars"
    cuhk03 = "cuhk03"
    viper = "viper"
    ilids = "ilids"
    cuhk01 = "cuhk01"
    prid = "prid"
    prw = "prw"
    site = "site"


RANDOM_SPLIT_DATASETS = (Dataset.viper, Dataset.ilids, Dataset.cuhk01)
DEFAULT_SPLIT_COUNT = 10


class TableName(StrEnum):
    """A paper, and the number of a table in it."""

    pse_1 = "pse-1"
    pse_2 = "pse-2"
    pse_3 = "pse-3"
    pse_4 = "pse-4"
    pse_5 = "pse-5"
    dpml_1 = "dpml-1"
    dpml_2 = "dpml-2"
    dpml_3 = "dpml-3"


class PatchSource(StrEnum):
    colour_sift = "colour-sift"
    embedder = "embedder"


class BoxSource(StrEnum):
    detected = "detected"
    labeled = "labeled"
