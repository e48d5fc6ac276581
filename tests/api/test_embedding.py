import av
import numpy as np
import pytest
from PIL import Image

from crosscam import CrosscamError, embed_crops, rerank_distances

EMBEDDINGS = np.random.default_rng(0).normal(size=(60, 16)).astype(np.float32)


def test_every_image_type_gives_same_embedding(renderer, tmp_path):
    bgr = renderer.crops[0]
    image, with_alpha = Image.fromarray(bgr[..., ::-1]), np.dstack([bgr, np.full(bgr.shape[:2], 255, np.uint8)])
    image.save(tmp_path / "crop.png")
    (expected,) = embed_crops([bgr[..., ::-1]], color_order="rgb")
    embeddings = embed_crops(
        iter(
            [
                bgr,
                with_alpha,
                av.VideoFrame.from_ndarray(bgr, format="bgr24"),
                image,
                tmp_path / "crop.png",
                str(tmp_path / "crop.png"),
            ]
        )
    )
    assert embeddings.dtype == np.float32 and np.linalg.norm(expected) == pytest.approx(1, abs=1e-5)
    assert embeddings == pytest.approx(np.tile(expected, (6, 1)), abs=1e-6)
    assert embed_crops([bgr], color_order="rgb")[0] @ expected < 0.99


def test_array_of_crops_keeps_its_order_across_batches(renderer, monkeypatch):
    monkeypatch.setattr("crosscam.api.embedding._BATCH_SIZE", 3)
    crops = np.stack([crop[:, :40] for crop in renderer.crops])
    assert (embed_crops(crops) @ embed_crops(list(crops[::-1])).T).argmax(1).tolist() == [3, 2, 1, 0]


def test_empty_input_gives_empty_arrays(renderer):
    assert embed_crops([]).shape == (0, embed_crops([renderer.crops[0][..., 0]]).shape[1])
    assert rerank_distances([], EMBEDDINGS).shape == (0, 60)
    assert rerank_distances(EMBEDDINGS, EMBEDDINGS[:0]).shape == (60, 0)


@pytest.mark.parametrize(
    ("crops", "message"),
    [
        ("crop.png", r"pass \[crop\]"),
        (Image.new("RGB", (8, 8)), r"pass \[crop\]"),
        (np.zeros((64, 32, 3), np.uint8), r"pass \[crop\]"),
        ([np.zeros((8, 8, 3), np.uint8), np.zeros((0, 8, 3), np.uint8)], r"crops\[1\] must have shape"),
        ([None], r"crops\[0\] must be"),
    ],
)
def test_invalid_crops_are_rejected(crops, message):
    with pytest.raises(CrosscamError, match=message):
        embed_crops(crops)
