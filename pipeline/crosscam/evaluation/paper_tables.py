"""The tables of the two papers, restricted to the methods and data sets that Crosscam implements.

PSE: Sarfraz et al., CVPR 2018. DPML: Bak and Carr, WACV 2016. DukeMTMC was withdrawn, so its columns are omitted.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from crosscam.evaluation.choices import Dataset, TableName
from crosscam.networks.spec import NetworkVariant
from crosscam.reranking.choices import Method, Reranking

PublishedRow = tuple[float | None, ...]
"""One value for each metric of a table, in percent. None where the published value is not recorded here."""

DISTRACTOR_COUNTS = (0, 100_000, 200_000, 500_000)
PATCH_METHODS = (Method.kissme, Method.pml, Method.dpml)
RERANKINGS = (Reranking.none, Reranking.k_reciprocal, Reranking.rank_list, Reranking.ecn_distance, Reranking.ecn)


class RowKey(NamedTuple):
    dataset: Dataset
    method: str
    """A network variant or a patch method."""
    setting: str = ""
    """The re-ranking method or the gallery, in a table that varies it."""


@dataclass(frozen=True)
class PaperTable:
    title: str
    metrics: tuple[str, ...]
    published_scores: Mapping[RowKey, PublishedRow]

    @property
    def datasets(self) -> list[Dataset]:
        return list(dict.fromkeys(key.dataset for key in self.published_scores))

    @property
    def network_variants(self) -> list[NetworkVariant]:
        methods = {key.method for key in self.published_scores}
        return [variant for variant in NetworkVariant if variant in methods]

    def list_keys(self, dataset: Dataset, method: str) -> list[RowKey]:
        return [key for key in self.published_scores if (key.dataset, key.method) == (dataset, method)]


def format_distractor_setting(distractor_count: int) -> str:
    return f"{distractor_count}_distractors"


def _build_variant_rows(*rows: PublishedRow) -> dict[RowKey, PublishedRow]:
    return {RowKey(Dataset.market1501, variant): row for variant, row in zip(NetworkVariant, rows, strict=True)}


def _build_reranking_rows(dataset: Dataset, *rows: PublishedRow) -> dict[RowKey, PublishedRow]:
    return {RowKey(dataset, NetworkVariant.pse, method): row for method, row in zip(RERANKINGS, rows, strict=True)}


def _build_gallery_rows(
    dataset: Dataset, settings: list[str], *variant_rows: list[PublishedRow]
) -> dict[RowKey, PublishedRow]:
    return {
        RowKey(dataset, variant, setting): row
        for variant, rows in zip(NetworkVariant, variant_rows, strict=True)
        for setting, row in zip(settings, rows, strict=True)
    }


def _build_patch_table(title: str, dataset: Dataset, *rows: PublishedRow) -> PaperTable:
    published_scores = {RowKey(dataset, method): row for method, row in zip(PATCH_METHODS, rows, strict=True)}
    return PaperTable(title, ("rank1", "rank10", "rank20"), published_scores)


_INCEPTION_V4_ROWS = _build_variant_rows(
    (51.9, 75.9, 89.8, 92.5, 97.3),
    (61.9, 81.5, 92.3, 94.9, 98.1),
    (60.9, 81.7, 91.8, 94.4, 97.9),
    (64.9, 84.4, 93.1, 95.2, 98.4),
)
_TABLES = {
    TableName.pse_1: PaperTable(
        "PSE, table 1: pose and view information",
        ("mAP", "rank1", "rank5", "rank10", "rank50"),
        _build_variant_rows(
            (59.8, 82.6, 92.4, 94.9, 98.2),
            (66.9, 88.2, 95.4, 97.2, 98.9),
            (61.6, 82.8, 93.1, 95.5, 98.3),
            (69.0, 87.7, 94.5, 96.8, 99.0),
        ),
    ),
    TableName.pse_2: PaperTable(
        "PSE, table 2: re-ranking methods (published for IDE features)",
        ("mAP", "rank1"),
        _build_reranking_rows(Dataset.market1501, (55.0, 78.9), (None, 81.4), (66.1, 80.3), (66.7, 81.7), (71.1, 82.3))
        | _build_reranking_rows(Dataset.cuhk03, (19.7, 21.3), (27.3, 24.9), (25.0, 25.3), (27.5, 25.9), (30.2, 27.3))
        | _build_reranking_rows(Dataset.mars, (41.2, 61.7), (51.5, 62.8), (48.7, 62.2), (50.1, 64.7), (53.2, 64.6)),
    ),
    TableName.pse_3: PaperTable(
        "PSE, table 3: the embedding with and without re-ranking",
        ("mAP", "rank1"),
        {RowKey(Dataset.market1501, NetworkVariant.baseline, Reranking.none): (59.8, 82.6)}
        | _build_reranking_rows(
            Dataset.market1501, (69.0, 87.7), (83.5, 90.2), (80.5, 89.6), (80.5, 90.4), (84.0, 90.3)
        )
        | {RowKey(Dataset.mars, NetworkVariant.baseline, Reranking.none): (49.5, 64.5)}
        | _build_reranking_rows(Dataset.mars, (56.9, 72.1), (70.7, 74.9), (67.7, 74.9), (68.6, 75.5), (71.8, 76.7)),
    ),
    TableName.pse_4: PaperTable(
        "PSE, table 4: Market-1501 with distractors",
        ("mAP", "rank1"),
        _build_gallery_rows(
            Dataset.market1501,
            [format_distractor_setting(count) for count in DISTRACTOR_COUNTS],
            [(59.8, 82.6), (54.6, 77.7), (51.8, 75.7), (47.5, 73.2)],
            [(66.9, 88.2), (61.5, 84.4), (58.9, 83.2), (54.8, 81.2)],
            [(63.0, 83.6), (57.7, 80.0), (54.9, 77.9), (50.6, 75.1)],
            [(69.0, 87.7), (63.4, 84.1), (60.8, 82.6), (56.5, 80.8)],
        ),
    ),
    TableName.pse_5: PaperTable(
        "PSE, table 5: person search on PRW (published for DPM detections)",
        ("mAP", "rank1", "rank20"),
        _build_gallery_rows(
            Dataset.prw,
            ["3_per_frame", "5_per_frame", "10_per_frame"],
            [(25.4, 59.0, 83.9), (27.5, 59.1, 83.9), (28.3, 58.1, 83.3)],
            [(28.5, 63.4, 87.3), (30.8, 63.1, 86.8), (31.4, 62.0, 86.1)],
            [(26.2, 59.1, 84.6), (28.4, 58.6, 84.4), (29.1, 58.1, 83.4)],
            [(29.3, 65.1, 88.3), (31.7, 65.0, 88.2), (32.4, 64.5, 87.5)],
        ),
    ),
    TableName.dpml_1: _build_patch_table(
        "DPML, table 1: VIPeR", Dataset.viper, (19.60, 62.20, 84.72), (33.54, 75.70, 86.65), (41.46, 80.90, 90.46)
    ),
    TableName.dpml_2: _build_patch_table(
        "DPML, table 2: i-LIDS", Dataset.ilids, (28.40, 68.90, 83.40), (51.69, 92.49, 96.80), (57.63, 95.61, 96.21)
    ),
    TableName.dpml_3: _build_patch_table(
        "DPML, table 3: CUHK01", Dataset.cuhk01, (16.41, 51.48, 64.29), (30.68, 63.40, 74.28), (35.88, 70.92, 79.51)
    ),
}


def get_paper_table(name: TableName, architecture: str | None = None) -> PaperTable:
    """Return the table. `pse-1` has the Inception-v4 rows for that `architecture`, and else the ResNet-50 rows."""
    if name is TableName.pse_1 and architecture == "inception_v4":
        return replace(_TABLES[name], published_scores=_INCEPTION_V4_ROWS)
    return _TABLES[name]
