"""Indexing independent images, such as PRW's frames. Each detected person is a separate appearance."""

import dataclasses
from pathlib import Path

import numpy as np

from crosscam.archive.indexed_files import FULLY_INDEXED
from crosscam.config.site import CameraSettings, Site
from crosscam.detection.zones import remove_ignored_detections
from crosscam.embedding.context import locate_people, render_context_image
from crosscam.embedding.crop_sampler import Crop, crop_image
from crosscam.embedding.observation_builder import build_observations
from crosscam.linking.tracklet import Tracklet, UpdateLevel
from crosscam.search.query_images import MAX_IMAGE_BYTES, decode_query_image, is_person_crop
from crosscam.tracking.tracker import TrackedBox
from crosscam.video.image import FrameImage
from crosscam_workers.offline.indexing.index_writer import IndexedFile
from crosscam_workers.runtime.lazy_models import LazyModels


def index_still(
    file: IndexedFile, path: Path, camera: CameraSettings, frame: int, time: float, site: Site, models: LazyModels
) -> None:
    with path.open("rb") as image_file:
        image = decode_query_image(image_file.read(MAX_IMAGE_BYTES + 1), path)
    if is_person_crop(image):
        boxes, scores = np.array([[0.0, 0.0, *image.shape[1::-1]]]), [1.0]
    else:
        (detections,) = models.get_detector().detect_images([image])
        detections = remove_ignored_detections(camera.ignore, detections, image.shape[:2])
        is_confident = detections.scores >= site.tracker.start_score
        boxes, scores = detections.boxes[is_confident], detections.scores[is_confident].tolist()
    tracked_boxes = [
        TrackedBox(track, frame, time, box, score, 0, False, np.zeros(2))
        for track, (box, score) in enumerate(zip(boxes, scores, strict=True), 1)
    ]
    # `frame` depends on the other images of the directory, and a path must depend only on the file.
    file.add_boxes([dataclasses.replace(box, frame=1) for box in tracked_boxes])
    context_boxes = locate_people(tracked_boxes, image.shape[:2], time)
    crops = [
        Crop(
            camera.label,
            box,
            time,
            crop_image(image, box.box),
            box.score,
            (),
            render_context_image(FrameImage(image), box.box),
            context_boxes,
        )
        for box in tracked_boxes
    ]
    observations = build_observations(crops, models.get_embedder(), models.patch_model) if crops else []
    file.write_tracklets(
        [
            Tracklet.from_observation(observation, observation.track).to_record(UpdateLevel.EXEMPLAR)
            for observation in observations
        ],
        observations,
        [],
        FULLY_INDEXED,
    )
