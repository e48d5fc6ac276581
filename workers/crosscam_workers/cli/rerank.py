"""`crosscam rerank`."""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from crosscam.errors import CrosscamError
from crosscam.reranking.choices import PARAMETER_NAMES, Reranking
from crosscam_workers.cli.output import JsonOption, print_report

if TYPE_CHECKING:
    from crosscam.common.arrays import Floats
    from crosscam.reranking.npy_output import BlockWriter

log = logging.getLogger("crosscam.rerank")


def rerank_features(
    features: Annotated[
        Path, typer.Argument(help="An .npz file with {query,gallery}_features and, for scores, _ids and _cameras.")
    ],
    method: Annotated[Reranking, typer.Option("--method", help="none keeps the cosine ranking.")] = Reranking.ecn,
    t: Annotated[
        int | None, typer.Option("-t", min=1, help="ECN's number of immediate neighbours.", show_default="3")
    ] = None,
    q: Annotated[
        int | None, typer.Option("-q", min=0, help="Number of neighbours of each of those.", show_default="8")
    ] = None,
    k: Annotated[
        int | None, typer.Option("-k", min=1, help="Number of ranks compared in two rank lists.", show_default="25")
    ] = None,
    distances_path: Annotated[
        Path | None, typer.Option("--distances", help="Write the queries × gallery distances to this .npy file.")
    ] = None,
    ranks_path: Annotated[
        Path | None, typer.Option("--ranks", help="Write each query's gallery indices, nearest first, to a .npy file.")
    ] = None,
    max_rank_count: Annotated[
        int | None, typer.Option("--top", min=1, help="Keep this many --ranks for each query.", show_default="all")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Re-rank features from any model. Score the result if the file has labels, and write it on request."""
    from crosscam.evaluation.feature_file import LABEL_KEYS, read_feature_file
    from crosscam.evaluation.retrieval import score_distances
    from crosscam.reranking.ecn import EcnParameters
    from crosscam.reranking.npy_output import open_distance_writer, open_rank_writer
    from crosscam.reranking.rerank import iterate_distance_blocks

    start_time = time.perf_counter()
    overrides = {name: value for name, value in {"t": t, "q": q, "k": k}.items() if value is not None}
    if unused_names := [name for name in overrides if name not in PARAMETER_NAMES.get(method, "")]:
        raise CrosscamError(f"-{unused_names[0]} has no effect with --method {method}")
    if max_rank_count and not ranks_path:
        raise CrosscamError("--top needs --ranks")
    output_paths = {name: path for name, path in {"distances": distances_path, "ranks": ranks_path}.items() if path}
    _check_output_paths(features, output_paths)
    file = read_feature_file(features)
    missing_labels = f"{features} lacks the arrays {', '.join(file.missing_label_keys)}"
    if file.labels is None and not output_paths:
        raise CrosscamError(f"{missing_labels}: add them to get scores, or give --distances or --ranks")
    if 0 < len(file.missing_label_keys) < len(LABEL_KEYS):
        log.warning("%s, so the result is not scored", missing_labels)
    report: dict[str, object] = {"method": method, "queries": file.query_count, "gallery": file.gallery_size}
    with ExitStack() as stack:
        writers = []
        if distances_path:
            writers.append(
                stack.enter_context(open_distance_writer(distances_path, file.query_count, file.gallery_size))
            )
        if ranks_path:
            rank_count = min(max_rank_count or file.gallery_size, file.gallery_size)
            writers.append(stack.enter_context(open_rank_writer(ranks_path, file.query_count, rank_count)))
        blocks = iterate_distance_blocks(file.features, file.query_count, method, EcnParameters(**overrides))
        blocks = _write_blocks(blocks, writers)
        if file.labels:
            scores = score_distances(blocks, *file.labels)
            report |= {"queries": scores.query_count, **scores.figures()}
        else:
            for _ in blocks:
                pass
    report |= {name: str(path) for name, path in output_paths.items()}
    print_report(report | {"seconds": round(time.perf_counter() - start_time, 2)}, as_json)


def _check_output_paths(features_path: Path, output_paths: dict[str, Path]) -> None:
    used_paths = {features_path.resolve()}
    for name, path in output_paths.items():
        if path.suffix != ".npy" or path.is_dir():
            raise CrosscamError(f"--{name} must be a file name that ends in .npy, got {path}")
        if path.resolve() in used_paths:
            raise CrosscamError(f"--{name} must differ from the command's other files, got {path} twice")
        used_paths.add(path.resolve())


def _write_blocks(blocks: "Iterable[Floats]", writers: "Sequence[BlockWriter]") -> "Iterator[Floats]":
    """Pass each block to all `writers`, and then yield it."""
    for block in blocks:
        for write_block in writers:
            write_block(block)
        yield block
