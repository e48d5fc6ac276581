"""Reading a frame's colour matrix and range. The integers are the code points of ITU-T H.273."""

import av

_BT601_LUMA_WEIGHTS = (0.299, 0.114)
_LUMA_WEIGHTS = {1: (0.2126, 0.0722), 4: (0.30, 0.11), 7: (0.212, 0.087), 9: (0.2627, 0.0593)}
_SUPPORTED_MATRICES = {0, 2, 5, 6, *_LUMA_WEIGHTS}
_UNSPECIFIED_MATRIX, _BT2020_MATRIX, _BT2020_CONSTANT_LUMINANCE = 2, 9, 10
_FULL_RANGE = 2


def get_supported_matrix(frame: av.VideoFrame) -> int:
    """Return the frame's colour matrix, or the nearest one that swscale converts."""
    if frame.colorspace in _SUPPORTED_MATRICES:
        return frame.colorspace
    return _BT2020_MATRIX if frame.colorspace == _BT2020_CONSTANT_LUMINANCE else _UNSPECIFIED_MATRIX


def get_luma_weights(frame: av.VideoFrame) -> tuple[float, float]:
    """Return the weights of red and blue in luma. An untagged frame is BT.601, as it is for swscale."""
    return _LUMA_WEIGHTS.get(get_supported_matrix(frame), _BT601_LUMA_WEIGHTS)


def is_full_range(frame: av.VideoFrame) -> bool:
    return frame.color_range == _FULL_RANGE or frame.format.name.startswith(("yuvj", "gray"))
