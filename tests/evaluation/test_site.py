import json

import numpy as np
import pytest

from crosscam.errors import CrosscamError
from crosscam.evaluation.site import score_directories, score_site
from crosscam.export.mot import format_mot, read_ground_truth, read_mot


def create_track(identity, frames, x=0):
    return np.array([[frame, identity, 0, x, 0, x + 40, 100] for frame in frames], float)


def test_eval_site_reports_unlinked_identity_per_site_and_camera(run_crosscam, tmp_path):
    for directory_name, identities in (("truth", (0, 0)), ("result", (1, 2))):
        for camera, identity in zip("ab", identities, strict=True):
            (tmp_path / directory_name).mkdir(exist_ok=True)
            (tmp_path / directory_name / f"{camera}.txt").write_text(format_mot(create_track(identity, range(1, 11))))
    scores = json.loads(run_crosscam("eval", "site", tmp_path / "truth", tmp_path / "result", "--json").stdout)
    perfect = {"IDF1": 100, "HOTA": 100, "DetA": 100, "AssA": 100, "MOTA": 100, "identity_switches": 0}
    assert scores.pop("cameras") == {"a": perfect, "b": perfect}
    assert scores == perfect | {"IDF1": 50, "HOTA": 70.71, "AssA": 50, "link_precision": 0, "link_recall": 0}
    lines = [
        line.split()
        for line in run_crosscam("eval", "site", tmp_path / "truth", tmp_path / "result").stdout.splitlines()
    ]
    assert ["IDF1:", "50.0"] in lines
    assert ["camera", *perfect] in lines
    assert ["b", *["100.0"] * 5, "0"] in lines
    assert "expected a.txt, b.txt" in run_crosscam("eval", "site", tmp_path / "truth", tmp_path).stderr


def test_merged_identities_lower_link_precision():
    truth = {"a": create_track(0, range(10)), "b": np.vstack([create_track(0, range(3)), create_track(1, range(3, 4))])}
    scores = score_site(truth, {"a": create_track(5, range(10)), "b": create_track(5, range(4))})
    assert (scores["link_precision"], scores["link_recall"]) == (75, 100)


def test_switch_is_counted_after_gap_and_not_for_closer_duplicate_box():
    truth = {"a": create_track(0, range(10))}
    result = [create_track(5, range(4), x=4), create_track(6, [2]), create_track(7, range(6, 10))]
    scores = score_site(truth, {"a": np.vstack(result)})
    assert (scores["identity_switches"], scores["MOTA"]) == (1, 60)  # two misses, one false positive and the switch


def test_cameras_without_boxes_are_scored():
    track, empty = create_track(0, range(10)), np.empty((0, 7))
    truth = {"correct": track, "missed": track, "spurious": empty, "empty": empty}
    scores = score_site(truth, {"correct": track, "missed": empty, "spurious": track[:5], "empty": empty})
    assert scores["MOTA"] == 25
    assert scores["cameras"].pop("correct")["HOTA"] == 100
    assert {value for row in scores["cameras"].values() for value in row.values()} == {0}


def test_empty_ground_truth_raises_error():
    with pytest.raises(CrosscamError, match="ground truth holds no boxes"):
        score_site({"a": np.empty((0, 7))}, {"a": create_track(0, range(3))})


def build_trackeval_sequence(truth, result, cameras):
    """Concatenate `cameras` into TrackEval's input format, with TrackEval's own IoU."""
    from trackeval.datasets import MotChallenge2DBox

    frames = [
        [tables[camera][tables[camera][:, 0] == frame] for tables in (truth, result)]
        for camera in cameras
        for frame in range(30)
    ]
    ious = [
        MotChallenge2DBox._calculate_box_ious(true[:, 3:], predicted[:, 3:], "x0y0x1y1") for true, predicted in frames
    ]
    sequence = {"similarity_scores": ious, "num_timesteps": len(frames)}
    for role, tables in zip(("gt", "tracker"), zip(*frames, strict=True), strict=True):
        labels = np.unique(np.vstack(tables)[:, 1])
        sequence[f"{role}_ids"] = [np.searchsorted(labels, table[:, 1]) for table in tables]
        sequence |= {f"num_{role}_dets": sum(map(len, tables)), f"num_{role}_ids": len(labels)}
    return sequence


@pytest.mark.parametrize("seed", range(6))
def test_site_and_camera_scores_match_trackeval(seed):
    metrics = pytest.importorskip("trackeval.metrics")
    generator, truth, result = np.random.default_rng(seed), {}, {}
    for camera in "ab":
        tracks = np.vstack([create_track(identity, range(30), 10 * identity) for identity in range(4)])
        tracks[:, 3:] += generator.normal(0, 1, (120, 4))  # equal boxes would tie in IoU, and rounding would decide
        truth[camera], table = (tracks[(generator.random(120) < 0.8) & (tracks[:, 0] != gap)] for gap in (9, 17))
        table[:, 1] = (table[:, 1] + (table[:, 0] > generator.integers(30))) % 5
        table[:, 3:] += generator.normal(0, 6, (len(table), 4))
        result[camera] = table
    clear = metrics.CLEAR()
    clear_results = {camera: clear.eval_sequence(build_trackeval_sequence(truth, result, camera)) for camera in "ab"}
    clear_results["ab"] = clear.combine_sequences(clear_results)
    site_scores = score_site(truth, result)
    for cameras, scores in {"ab": site_scores, **site_scores["cameras"]}.items():
        sequence = build_trackeval_sequence(truth, result, cameras)
        fractions = metrics.HOTA().eval_sequence(sequence) | metrics.Identity().eval_sequence(sequence)
        fractions |= clear_results[cameras]
        for key in ("HOTA", "DetA", "AssA", "IDF1", "MOTA"):
            assert scores[key] == pytest.approx(100 * np.mean(fractions[key]), abs=0.01), (cameras, key)
        assert scores["identity_switches"] == clear_results[cameras]["IDSW"] > 0


@pytest.mark.parametrize(
    "text", ["\ufeff1,2,3,4,5,6\r\n\r\n", "frame,id,x,y,w,h\n1, 2, 3, 4, 5, 6, 1, -1", "1;2;3;4;5;6"]
)
def test_read_mot_accepts_bom_header_and_other_separators(tmp_path, text):
    (tmp_path / "a.txt").write_text(text)
    assert read_mot(tmp_path / "a.txt").tolist() == [[1, 2, 0, 3, 4, 8, 10]]


@pytest.mark.parametrize("text", ["1,2,3", "1;2;3,5;4,5;5,0;6,0", "1,2,3,4,5,nan", "1,2,3,4,5,6\n1,2,9,9,9,9"])
def test_read_mot_error_names_malformed_file(tmp_path, text):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(CrosscamError, match=r"a\.txt"):
        read_mot(tmp_path / "a.txt")


def score_rows(tmp_path, truth_rows, result_rows, camera="a"):
    for name, rows in (("truth", truth_rows), ("result", result_rows)):
        (tmp_path / name).mkdir()
        (tmp_path / name / f"{camera}.txt").write_text("\n".join(rows))
    return score_directories(tmp_path / "truth", tmp_path / "result")["IDF1"]


@pytest.mark.parametrize(
    ("columns", "is_detected", "camera", "expected"),
    [
        ("0,1,1", False, "a", 100),  # a pedestrian with the ignore flag
        ("0,1,1", True, "a", 66.67),
        ("1,3,1", False, "a", 100),  # a car
        ("0,3,1", True, "a", 66.67),
        ("0,7,1", True, "a", 100),  # a static person
        ("0,12,1", False, "a", 100),  # a reflection
        ("0,6,1", True, "MOT17-02", 66.67),  # a non-motorised vehicle
        ("0,6,1", True, "MOT20-01", 100),
        ("1,3,7.5,0", True, "a", 100),  # MOT15's world coordinates
        ("0,-1,-1,-1", False, "a", 100),
        ("1,-1,-1", False, "a", 66.67),
    ],
)
def test_ground_truth_flags_and_classes_follow_motchallenge(tmp_path, columns, is_detected, camera, expected):
    truth = ["1,1,1,1,40,100,1,1,1", f"1,2,200,1,40,100,{columns}"]
    result = ["1,5,1,1,40,100,0,-1,-1,-1", *["1,6,200,1,40,100,1,-1,-1,-1"] * is_detected]
    assert score_rows(tmp_path, truth, result, camera) == expected


def test_read_ground_truth_rejects_unknown_class(tmp_path):
    (tmp_path / "a.txt").write_text("1,1,1,1,40,100,1,0,1")
    with pytest.raises(CrosscamError, match=r"line 1: expected a class .* got 0"):
        read_ground_truth(tmp_path / "a.txt")
