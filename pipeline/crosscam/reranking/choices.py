"""The ranking and re-ranking methods. The command line imports this module, so it has no heavy imports."""

from enum import StrEnum


class Reranking(StrEnum):
    ecn = "ecn"
    ecn_distance = "ecn-distance"
    rank_list = "rank-list"
    k_reciprocal = "k-reciprocal"
    none = "none"


PARAMETER_NAMES = {Reranking.ecn: "tqk", Reranking.ecn_distance: "tq", Reranking.rank_list: "k"}
"""Which of ECN's parameters t, q and k each method uses."""


class Method(StrEnum):
    """The embedding alone (`pse`), or a fitted metric on the whole box, on rigid patches or on deformable patches."""

    pse = "pse"
    kissme = "kissme"
    pml = "pml"
    dpml = "dpml"
