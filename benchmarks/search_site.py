"""Cross-camera search accuracy on a labelled site: each person's box in one camera is the query for the other.

Usage: search_site.py SITE
SITE contains two <camera>.mp4 files and gt/<camera>.txt. The query is the person's largest unoccluded box. The top
result is correct if its IoU with that person's box is at least 0.3 and higher than with any other person's.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import av
import numpy as np
from processes import COMMAND

from crosscam.common.mot_rows import BOX, FRAME, IDENTITY
from crosscam.detection.detections import compute_areas, compute_iou_matrix
from crosscam.export.mot import read_mot_directory


def select_query_row(ground_truth, identity, frame_size):
    def score_visibility(row):
        other_boxes = ground_truth[
            (ground_truth[:, FRAME] == row[FRAME]) & (ground_truth[:, IDENTITY] != identity), BOX
        ]
        is_inside = (row[BOX][:2] > 2).all() and (row[BOX][2:] < np.array(frame_size) - 2).all()
        return is_inside, -compute_iou_matrix(row[None, BOX], other_boxes).max(initial=0), compute_areas(row[BOX])

    return max(ground_truth[ground_truth[:, IDENTITY] == identity], key=score_visibility)


def find_true_identity(ground_truth, result):
    left, top, width, height = result["box"]
    rows = ground_truth[ground_truth[:, FRAME] == result["frame"]]
    ious = compute_iou_matrix(np.array([[left, top, left + width, top + height]]), rows[:, BOX])[0]
    return rows[ious.argmax(), IDENTITY] if ious.max(initial=0) >= 0.3 else None


def main(site_directory, directory):
    ground_truth, data_option = read_mot_directory(site_directory / "gt"), ["--data-dir", directory / "data"]
    subprocess.run(
        [COMMAND, "run", *sorted(site_directory.glob("*.mp4")), *data_option], check=True, capture_output=True
    )
    for source, target in (list(ground_truth), list(ground_truth)[::-1]):
        with av.open(str(site_directory / f"{source}.mp4")) as video:
            frames = list(video.decode(video=0))
        identities, correct_count, likely_count = (
            sorted(set(ground_truth[source][:, IDENTITY]) & set(ground_truth[target][:, IDENTITY])),
            0,
            0,
        )
        for identity in identities:
            row = select_query_row(ground_truth[source], identity, (frames[0].width, frames[0].height))
            frames[int(row[FRAME]) - 1].to_image().save(directory / "frame.png")
            box = ",".join(map(str, [*row[BOX][:2], *(row[BOX][2:] - row[BOX][:2])]))
            command = [
                COMMAND,
                "search",
                directory / "frame.png",
                "--box",
                box,
                "--camera",
                target,
                "--json",
                *data_option,
            ]
            top_result = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)[0]
            correct_count += find_true_identity(ground_truth[target], top_result) == identity
            likely_count += top_result["likely"]
        print(f"{source} to {target}: {correct_count} of {len(identities)} at rank 1; {likely_count} marked likely")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(sys.argv[1]), Path(directory))
