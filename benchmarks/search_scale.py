"""Search in a large archive: query latency of a running console, recall and memory.

Usage: search_scale.py MARKET_1501|FEATURES.npz DIRECTORY [APPEARANCES]
The archive in DIRECTORY is filled on the first run, from `market_tracks.SyntheticTracks` with one small crop per
track. The queries are Market-1501's, so only the first epoch has true matches and all other tracks are distractors.
Index recall is the fraction of the ten exact nearest neighbours among the index's candidates. Result recall is the
fraction of the top ten results that are unchanged when the exact neighbours are re-ranked instead of those candidates.
"""

import base64
import itertools
import sys
import time
from pathlib import Path

import numpy as np
import psutil
from market_tracks import SyntheticTracks, load_crop_features
from processes import start_with_console

from crosscam.archive.database import Archive
from crosscam.archive.people import is_archive_empty
from crosscam.archive.vectors import decode_vectors
from crosscam.archive.writing import apply_journal_entry, upsert_origin
from crosscam.common.arrays import l2_normalise
from crosscam.config.site import Site
from crosscam.embedding.jpeg import encode_crop_jpeg
from crosscam.messages.types import Exemplar, JournalEntry, TrackletKey, TrackletRecord
from crosscam.search.index import SearchFilter
from crosscam.search.ranking import DEFAULT_CANDIDATE_COUNT, Query, Searcher
from crosscam_workers.runtime.lazy_models import LazyModels

SITE = Site(cameras=[{"source": "any"}])
CAMERA_COUNT, QUERY_COUNT = 50, 100


def fill_archive(archive, crops, appearance_count, embedder_tag):
    now, small_jpeg = time.time(), encode_crop_jpeg(np.zeros((16, 8, 3), np.uint8))
    tracks = enumerate(itertools.islice(SyntheticTracks(crops), appearance_count), 1)
    while batch := list(itertools.islice(tracks, 10_000)):
        records = []
        for track, ((epoch, identity), features) in batch:
            key, mean = (
                TrackletKey(f"camera {track % CAMERA_COUNT}", track, now - appearance_count + track),
                features.mean(0),
            )
            exemplar = Exemplar(1, mean, crops.patches[track % 1000], key.since, 1, (0, 0, 8, 16), small_jpeg)
            records.append(
                TrackletRecord(key, key.since + 5, 0, int(2000 * epoch + identity), False, 1, mean, exemplar)
            )
        with archive.write_transaction():
            apply_journal_entry(
                archive, upsert_origin(archive, "benchmark", now), JournalEntry(embedder_tag, records, [], [], {}), now
            )


def find_exact_neighbours(archive, queries):
    similarities, ids = np.zeros((len(queries), 0), np.float32), np.zeros((len(queries), 0), int)
    cursor = archive.execute("SELECT id, embedding FROM vectors")
    while rows := cursor.fetchmany(50_000):
        similarities = np.hstack(
            [similarities, queries @ l2_normalise(decode_vectors((row[1] for row in rows), len(rows))).T]
        )
        ids = np.hstack([ids, np.broadcast_to([row[0] for row in rows], (len(queries), len(rows)))])
        top_indices = similarities.argpartition(-DEFAULT_CANDIDATE_COUNT)[:, -DEFAULT_CANDIDATE_COUNT:]
        similarities, ids = np.take_along_axis(similarities, top_indices, 1), np.take_along_axis(ids, top_indices, 1)
    return np.take_along_axis(ids, (-similarities).argsort(), 1)


def measure_recall(archive, queries, embedder_tag):
    searcher, recalls = Searcher(archive, SITE, embedder_tag, None), []
    for embedding, exact_ids in zip(queries, find_exact_neighbours(archive, queries), strict=True):
        query = Query(embedding, None)
        rankings = searcher.search(query, SearchFilter(), 10), searcher.rank_candidates(query, exact_ids, 10)
        common_ids = set.intersection(*({match.appearance.id for match in ranking} for ranking in rankings))
        candidates = searcher.index.find_candidates(embedding, SearchFilter(), DEFAULT_CANDIDATE_COUNT)
        recalls.append([np.isin(exact_ids[:10], candidates).mean(), len(common_ids) / 10])
    return "{:.3f} of the index, {:.3f} of the results".format(*np.mean(recalls, 0))


def measure_latency(client, method, path, bodies):
    seconds = [client.request(method, path, json=body).raise_for_status().elapsed.total_seconds() for body in bodies]
    return "median {:.0f} ms, 95% within {:.0f} ms".format(*(1000 * np.percentile(seconds, [50, 95])))


def main(features_path, directory, appearance_count=1_000_000):
    archive, embedder_tag = Archive(Path(directory), create=True), LazyModels(SITE).tag
    if is_archive_empty(archive):
        fill_archive(archive, load_crop_features(features_path), int(appearance_count), embedder_tag)
    queries = load_crop_features(features_path, "query").features
    print(f"recall@10: {measure_recall(archive, queries[:: len(queries) // QUERY_COUNT][:QUERY_COUNT], embedder_tag)}")
    noise = np.random.default_rng(0).integers(0, 255, (QUERY_COUNT, 8, 4, 3), np.uint8).repeat(16, 1).repeat(16, 2)
    image_queries = [{"pictures": [{"image": base64.b64encode(encode_crop_jpeg(crop)).decode()}]} for crop in noise]
    start_time = time.perf_counter()
    with start_with_console("console", "--data-dir", directory) as (console, client):
        client.post("/api/search", json=image_queries[0]).raise_for_status()
        print(f"first response {time.perf_counter() - start_time:.1f} s after the start")
        time.sleep(3)
        print("by image:", measure_latency(client, "POST", "/api/search", image_queries))
        print(
            "in one camera:",
            measure_latency(
                client, "POST", "/api/search", [body | {"cameras": ["camera 1"]} for body in image_queries]
            ),
        )
        print(
            "since a time:",
            measure_latency(client, "POST", "/api/search", [body | {"since": 1} for body in image_queries]),
        )
        identity_queries = [{"identity": person["identity"]} for person in client.get("/api/people").json()]
        print("by identity:", measure_latency(client, "POST", "/api/search", identity_queries))
        for path in ("/api/people", f"/api/people/{identity_queries[0]['identity']}", "/api/status"):
            print(f"{path}:", measure_latency(client, "GET", path, [None] * 20))
        print(f"memory: {psutil.Process(console.pid).memory_info().rss / 1e6:.0f} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
