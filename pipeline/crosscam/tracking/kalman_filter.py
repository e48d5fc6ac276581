"""A constant-velocity Kalman filter for one box, in seconds. Noise is in units of the box's height."""

import numpy as np

from crosscam.common.arrays import Floats

# For centre x, centre y, width and height.
_MEASUREMENT_VARIANCE = np.array([0.04, 0.04, 0.06, 0.06]) ** 2
_ACCELERATION_VARIANCE = np.array([0.35, 0.15, 0.05, 0.08]) ** 2
_INITIAL_VELOCITY_VARIANCE = np.array([0.8, 0.3, 0.05, 0.1]) ** 2


class BoxKalmanFilter:
    """The four coordinates are independent, so each has a 2 × 2 covariance of position and velocity."""

    def __init__(self, box: Floats, time: float) -> None:
        self.time = time
        self._position = _convert_to_centre_size(box)
        self.velocity = np.zeros(4)
        self._covariances = _MEASUREMENT_VARIANCE, np.zeros(4), _INITIAL_VELOCITY_VARIANCE

    def predict(self, time: float) -> tuple[Floats, Floats]:
        """Return the predicted box, and the standard deviations of its centre's x and y in pixels."""
        position, (variance, _, _) = self._propagate_state(time)
        centre, size = position[:2], np.maximum(position[2:], 2)
        return np.concatenate([centre - size / 2, centre + size / 2]), np.sqrt(variance[:2]) * size[1]

    def update(self, box: Floats, time: float) -> None:
        position, (variance, covariance, velocity_variance) = self._propagate_state(time)
        innovation = _convert_to_centre_size(box) - position
        gain, velocity_gain = np.array([variance, covariance]) / (variance + _MEASUREMENT_VARIANCE)
        self._position, self.velocity = position + gain * innovation, self.velocity + velocity_gain * innovation
        self._covariances = (
            (1 - gain) * variance,
            (1 - gain) * covariance,
            velocity_variance - velocity_gain * covariance,
        )
        self.time = time

    def _propagate_state(self, time: float) -> tuple[Floats, tuple[Floats, Floats, Floats]]:
        elapsed_seconds = time - self.time
        variance, covariance, velocity_variance = self._covariances
        return self._position + elapsed_seconds * self.velocity, (
            variance
            + 2 * elapsed_seconds * covariance
            + elapsed_seconds**2 * velocity_variance
            + elapsed_seconds**3 / 3 * _ACCELERATION_VARIANCE,
            covariance + elapsed_seconds * velocity_variance + elapsed_seconds**2 / 2 * _ACCELERATION_VARIANCE,
            velocity_variance + elapsed_seconds * _ACCELERATION_VARIANCE,
        )


def _convert_to_centre_size(box: Floats) -> Floats:
    return np.concatenate([(box[:2] + box[2:]) / 2, box[2:] - box[:2]])
