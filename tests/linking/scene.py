"""A synthetic scene: people who walk on flat ground, and pinhole cameras that see it. Lengths are in metres."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from crosscam.linking.reclustering import PassResult
from crosscam.messages.types import TrajectoryBatch, TrajectoryPoint
from people import create_observation

FPS = 5
_PERSON_HEIGHT, _FOCAL_LENGTH, _CAMERA_HEIGHT, _CAMERA_DISTANCE = 1.7, 1.3, 6.0, 12.0


@dataclass(frozen=True)
class PinholeCamera:
    """It looks at the origin from the direction `azimuth`, in radians."""

    name: str
    azimuth: float
    clock_offset: float = 0.0

    def project(self, positions):
        """Return x, y and the person's height in frame heights, for N × 2 ground positions."""
        outward = np.array([np.cos(self.azimuth), np.sin(self.azimuth), 0])
        centre = _CAMERA_DISTANCE * outward + [0, 0, _CAMERA_HEIGHT]
        forward, right = -centre / np.linalg.norm(centre), np.array([-outward[1], outward[0], 0])
        rays = np.column_stack([positions, np.zeros(len(positions))]) - centre
        scales = _FOCAL_LENGTH / (rays @ forward)
        down = np.cross(forward, right)
        return np.column_stack([0.9 + scales * (rays @ right), 0.5 + scales * (rays @ down), scales * _PERSON_HEIGHT])


DOOR, HALL = PinholeCamera("door", 0.0), PinholeCamera("hall", 1.7)


def create_path(seed):
    """Return a function from N times to N × 2 positions on a smooth curve, at about walking speed."""
    random = np.random.default_rng([seed, 3])
    frequencies, phases = random.uniform(0.18, 0.35, 2), random.uniform(0, 2 * np.pi, 2)
    return lambda times: 4 * np.sin(np.outer(times, frequencies) + phases)


def create_stationary_path(x, y):
    return lambda times: np.tile([x, y], (len(times), 1))


def create_points(camera, path, start, end, jitter=0.03):
    """Return the trajectory in [`start`, `end`). `jitter` is the detector's error, in the person's heights."""
    times = np.arange(round(start * FPS), round(end * FPS)) / FPS
    projected = camera.project(path(times))
    velocities = (camera.project(path(times + 0.01)) - projected)[:, :2] / 0.01
    random = np.random.default_rng(round(1e6 * abs(projected[0].sum())))
    projected[:, :2] += jitter * projected[:, 2:] * random.normal(size=(len(times), 2))
    return np.column_stack([times + camera.clock_offset, projected, velocities, np.full(len(times), 0.07)])


def create_messages(camera_name, track, person, points, **options):
    """Return one tracklet's messages: a crop for every tenth point and the last, and batches of two points."""
    points, messages = [TrajectoryPoint(*row) for row in points.tolist()], []
    for index, point in enumerate(points):
        is_last = index == len(points) - 1
        if index % 10 == 0 or is_last:
            observation = create_observation(person, camera_name, track, point.time, points[0].time, **options)
            messages.append(dataclasses.replace(observation, point=point))
        if index % 2 or is_last:
            batch = tuple((track, one) for one in points[index - index % 2 : index + 1])
            messages.append(TrajectoryBatch(camera_name, point.time, batch))
    return messages


def record_track(camera, track, person, start, end, path_seed=None, **options):
    """`person` selects the embedding, and by default also the path."""
    points = create_points(camera, create_path(path_seed or person), start, end)
    return create_messages(camera.name, track, person, points, **options)


def record_people(start, end, cameras=(DOOR, HALL), people=(1, 2, 3, 4)):
    """Return the messages of people whom every camera sees throughout. A track's number is its person's."""
    return [message for camera in cameras for one in people for message in record_track(camera, one, one, start, end)]


def set_plane(matcher, plane):
    matcher.apply_pass(PassResult([], {("door", "hall"): plane}))


def get_plane(matcher):
    """Return the ground plane of the two cameras if it has a homography, and otherwise None."""
    plane = matcher.graph.planes.get(("door", "hall"))
    return plane if plane and plane.homography else None


def measure_mapping_error(matrix, first=DOOR, second=HALL):
    """Return the median distance between mapped and true foot points over the ground, in person heights."""
    positions = np.random.default_rng(0).uniform(-3.5, 3.5, (100, 2))
    source, expected = first.project(positions), second.project(positions)
    mapped = np.column_stack([source[:, :2], np.ones(len(source))]) @ matrix.T
    return np.median(np.linalg.norm(mapped[:, :2] / mapped[:, 2:] - expected[:, :2], axis=1) / expected[:, 2])
