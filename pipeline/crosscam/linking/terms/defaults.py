"""The terms that the matcher uses unless it is given others."""

from functools import partial

from crosscam.linking.appearance_model import AppearanceModel
from crosscam.linking.scorer import Term
from crosscam.linking.terms.appearance import score_dpml, score_ecn, score_embeddings, score_impostors
from crosscam.linking.terms.constraints import score_constraints
from crosscam.linking.terms.geometry import score_geometry
from crosscam.linking.terms.motion import score_motion, score_track_continuity
from crosscam.linking.terms.prior import score_prior
from crosscam.reranking.dpml.model import PatchModel


def build_terms(model: AppearanceModel, patch_model: PatchModel | None) -> dict[str, Term]:
    terms: dict[str, Term] = {
        "constraints": score_constraints,
        "prior": score_prior,
        "embedding": partial(score_embeddings, model),
        "impostors": partial(score_impostors, model),
        "ecn": partial(score_ecn, model),
        "continuity": score_track_continuity,
        "motion": score_motion,
        "geometry": score_geometry,
    }
    return terms | ({"dpml": partial(score_dpml, model, patch_model)} if patch_model else {})
