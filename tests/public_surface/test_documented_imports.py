"""The imports that the manual documents. They are strings so that a refactoring tool does not rename them."""

import importlib
import inspect
import pkgutil

EXPORTING_MODULES = ["crosscam", "crosscam.client"]
DOCUMENTED_NAMES = [
    "crosscam.errors:CrosscamError",
    "crosscam.evaluation.retrieval:score_retrieval",
    "crosscam.export.identities:IdentityHistory",
    "crosscam.messages.codec:decode",
    "crosscam.messages.types:Event",
    "crosscam.reranking.dpml.model:PatchModel",
    "crosscam.reranking.dpml.model:SHIPPED_PATCH_MODEL",
    "crosscam.reranking.ecn:EcnParameters",
    "crosscam.reranking.ecn:ecn_pair_distances",
]


def describe_parameters(function, path):
    for index, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name != "self":
            position = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else index
            yield f"{path}({position}: {parameter.name}{'' if parameter.default is parameter.empty else '=...'})"


def describe_object(value, path):
    yield path
    if inspect.isroutine(value):
        yield from describe_parameters(value, path)
    elif inspect.isclass(value) and not issubclass(value, Exception):
        if not issubclass(value, dict):  # a TypedDict has no signature
            yield from describe_parameters(value, path)
        own_classes = [base for base in value.__mro__ if base.__module__.startswith("crosscam")]
        for name in {name for base in own_classes for name in (*vars(base), *inspect.get_annotations(base))}:
            if not name.startswith("_") and name != "WIRE_FIELDS":
                yield from describe_object(getattr(value, name, None), f"{path}.{name}")


def test_documented_imports_match_snapshot(assert_snapshot):
    exported = [f"{module}:{name}" for module in EXPORTING_MODULES for name in importlib.import_module(module).__all__]
    lines = [
        line
        for name in [*exported, *DOCUMENTED_NAMES]
        for line in describe_object(pkgutil.resolve_name(name), name.replace(":", "."))
    ]
    assert_snapshot("documented_imports", lines)
