"""Three synthetic cameras with different lighting and scale, whose views the sprites cross."""

from dataclasses import dataclass
from pathlib import Path

import av
import cv2
import numpy as np

from crosscam.common.arrays import Floats, Pixels
from crosscam_workers.offline.demo.figures import load_sprites

WIDTH, HEIGHT, FPS = 480, 288, 15
_CROSSING_SECONDS = 6.0


@dataclass(frozen=True)
class Trajectory:
    sprite_index: int
    start: float
    is_rightward: bool


@dataclass(frozen=True)
class DemoCamera:
    name: str
    wall_colour: tuple[float, float, float]
    channel_gains: tuple[float, float, float]
    person_height: int
    trajectories: tuple[Trajectory, ...]


CAMERAS = (
    DemoCamera("entrance", (0.72, 0.68, 0.62), (1.05, 1.0, 0.92), 190, (
        Trajectory(0, -1, True), Trajectory(1, 1, True), Trajectory(2, 3.5, True), Trajectory(3, 11, False),
    )),
    DemoCamera("hall", (0.62, 0.66, 0.70), (0.88, 0.94, 1.05), 150, (
        Trajectory(3, 1, False), Trajectory(0, 5, True), Trajectory(1, 7, True), Trajectory(2, 10, True),
    )),
    DemoCamera("yard", (0.58, 0.56, 0.52), (0.85, 0.83, 0.78), 115, (
        Trajectory(3, -4, False), Trajectory(0, 10.5, True), Trajectory(1, 12.5, True),
    )),
)  # fmt: skip


def write_demo_videos(output_directory: Path, seconds: float = 18) -> list[Path]:
    """Write one recording per camera, and return their paths."""
    output_directory.mkdir(parents=True, exist_ok=True)
    sprites = load_sprites()
    paths = [output_directory / f"{camera.name}.mp4" for camera in CAMERAS]
    for camera, path in zip(CAMERAS, paths, strict=True):
        scaled_sprites = [_scale_sprite(sprite, camera.person_height) for sprite in sprites]
        background = _draw_background(camera)
        with av.open(str(path), "w") as video:
            stream = video.add_stream("libx264", FPS, {"preset": "veryfast", "g": str(FPS)})
            stream.codec_context.width, stream.codec_context.height = WIDTH, HEIGHT
            for frame_index in range(round(seconds * FPS)):
                pixels = _draw_frame(camera, background, scaled_sprites, frame_index / FPS)
                video.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
            video.mux(stream.encode())
    return paths


def _scale_sprite(sprite: Floats, height: int) -> Floats:
    size = round(sprite.shape[1] * height / sprite.shape[0]), height
    return np.asarray(cv2.resize(sprite, size, interpolation=cv2.INTER_AREA), np.float32)


def _draw_background(camera: DemoCamera) -> Floats:
    """Return an image of a panelled wall over a tiled floor."""
    horizon = HEIGHT - 50 - camera.person_height // 4
    image = np.empty((HEIGHT, WIDTH, 3), np.float32)
    image[:horizon], image[horizon:] = camera.wall_colour, (0.5, 0.5, 0.49)
    for x in range(-WIDTH, 2 * WIDTH, camera.person_height // 2):
        cv2.line(image, (x, 0), (x, horizon), [0.9 * channel for channel in camera.wall_colour], 2)
        cv2.line(image, (x, horizon), (2 * x - WIDTH // 2, HEIGHT), (0.44, 0.44, 0.43))
    return image + np.random.default_rng(0).normal(0, 0.01, (HEIGHT, WIDTH, 1)).astype(np.float32)


def _draw_frame(camera: DemoCamera, background: Floats, sprites: list[Floats], time: float) -> Pixels:
    image = background.copy()
    for trajectory in camera.trajectories:
        sprite = (
            sprites[trajectory.sprite_index] if trajectory.is_rightward else sprites[trajectory.sprite_index][:, ::-1]
        )
        height, width = sprite.shape[:2]
        progress = (time - trajectory.start) / _CROSSING_SECONDS
        left = round((progress if trajectory.is_rightward else 1 - progress) * (WIDTH + width)) - width
        top = (
            HEIGHT
            - height
            - 34
            + 7 * trajectory.sprite_index
            + round(1.5 * np.sin(11 * time + trajectory.sprite_index))
        )
        if -width < left < WIDTH:
            visible = sprite[:, max(-left, 0) : WIDTH - left]
            region = image[top : top + height, max(left, 0) : left + width]
            region += visible[..., 3:] * (visible[..., :3] - region)
    return (image * (255 * np.array(camera.channel_gains, np.float32))).clip(0, 255).astype(np.uint8)
