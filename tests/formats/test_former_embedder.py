"""Patch models fitted to the embedder of an earlier release do not block the shipped embedder."""

import dataclasses

import pytest

from crosscam.config.site import EmbedderSettings
from crosscam.embedding.embedder import compute_embedder_tag
from crosscam.embedding.observation_builder import FORMER_SHIPPED_TAGS, PATCH_MODEL_FILE, find_patch_model
from crosscam.errors import CrosscamError
from crosscam.networks.spec import SHIPPED_WEIGHTS
from crosscam.reranking.dpml.model import SHIPPED_PATCH_MODEL, PatchModel

SHIPPED_TAG = compute_embedder_tag(SHIPPED_WEIGHTS)


def write_patch_model(directory, extractor):
    dataclasses.replace(PatchModel.load(SHIPPED_PATCH_MODEL), extractor=extractor).save(directory / PATCH_MODEL_FILE)
    return directory / PATCH_MODEL_FILE


def test_shipped_patch_model_replaces_model_of_former_embedder(tmp_path):
    path = write_patch_model(tmp_path, FORMER_SHIPPED_TAGS[0])
    assert SHIPPED_TAG not in FORMER_SHIPPED_TAGS
    assert find_patch_model(EmbedderSettings(), SHIPPED_TAG, calibration=tmp_path).extractor == SHIPPED_TAG
    assert find_patch_model(EmbedderSettings(patch_model=path), SHIPPED_TAG).extractor == SHIPPED_TAG


def test_patch_model_of_unknown_embedder_is_rejected(tmp_path):
    with pytest.raises(CrosscamError, match="was fitted to pse-other"):
        find_patch_model(EmbedderSettings(patch_model=write_patch_model(tmp_path, "pse-other")), SHIPPED_TAG)
