import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from crosscam.messages.types import TrajectoryPoint
from crosscam.tracking.foot_points import locate_feet
from crosscam.tracking.tracker import TrackedBox

FRAME_SIZE = 500, 800
VISIBLE_BOX = 100, 100, 140, 200


def create_box(corners, time=2.0, velocity=(0, 0)):
    return TrackedBox(1, 1, time, np.array(corners, float), 0.9, 0, False, np.array(velocity, float))


def locate_points(*boxes):
    return [box.point for box in locate_feet(list(boxes), FRAME_SIZE)]


def test_point_is_bottom_centre_in_frame_heights():
    (point,) = locate_points(create_box(VISIBLE_BOX, velocity=(1, -0.5)))
    assert point[:6] == pytest.approx((2, 0.24, 0.4, 0.2, 0.2, -0.1))
    assert locate_points() == []


@pytest.mark.parametrize(
    "corners", [(0, 100, 40, 200), (760, 100, 800, 200), (100, 400, 140, 500), (100, 100, 140, 150)]
)
def test_truncated_or_wide_box_has_larger_foot_error(corners):
    assert locate_points(create_box(corners))[0].foot_error > 3 * locate_points(create_box(VISIBLE_BOX))[0].foot_error


def test_feet_below_frame_are_extrapolated_from_width():
    (point,) = locate_points(create_box((100, 450, 140, 500)))
    assert (point.y, point.height) == pytest.approx((1.11, 0.21), abs=0.02)


def test_only_person_behind_another_in_same_frame_has_larger_foot_error():
    behind, in_front = locate_points(create_box(VISIBLE_BOX), create_box((100, 120, 145, 230)))
    assert behind.foot_error > 3 * in_front.foot_error
    earlier, _ = locate_points(create_box(VISIBLE_BOX, time=1.8), create_box((100, 120, 145, 230)))
    assert earlier.foot_error == in_front.foot_error


@given(st.floats(0, 799), st.floats(0, 499), st.floats(1, 800), st.floats(1, 500), st.floats(-1e6, 1e6))
def test_point_is_valid_in_messages(left, top, width, height, speed):
    (point,) = locate_points(create_box((left, top, left + width, top + height), velocity=(speed, -speed)))
    assert TypeAdapter(TrajectoryPoint).validate_python(tuple(point)) == point
