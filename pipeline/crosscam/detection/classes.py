"""Lookup of the person class among a detector's classes."""

from collections.abc import Mapping

from crosscam.errors import CrosscamError

PERSON_CLASS_NAMES = ("person", "people", "pedestrian")


def find_person_class(class_names: Mapping[int, str], model_name: str) -> int:
    """Return the index of the person class. The only class of a single-class model is assumed to be the person."""
    indices = [index for index, name in class_names.items() if name.lower() in PERSON_CLASS_NAMES]
    if not indices and len(class_names) > 1:
        raise CrosscamError(
            f"{model_name} has no class called 'person'; accepted names: {', '.join(PERSON_CLASS_NAMES)}"
        )
    return indices[0] if indices else 0
