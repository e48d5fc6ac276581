"""The keys of earlier releases: dropped from stored settings, and refused in a site file."""

import json
from typing import Any

_LINK_ADVICE = "use matcher.link_probability, which is a probability and not a similarity"
_ADVICE_BY_REMOVED_KEY = {
    ("matcher", "link_likeness"): _LINK_ADVICE,
    ("matcher", "familiar_likeness"): _LINK_ADVICE,
    ("matcher", "impostor_ratio"): _LINK_ADVICE,
    ("matcher", "camera_prior_people"): "it is now a constant",
    ("matcher", "ecn_weight"): "the appearance model holds this weight",
    ("matcher", "dpml_weight"): "the appearance model holds this weight, and `embedder.patches: false` replaces 0",
    ("alerts", "watch_likeness"): "use alerts.watch_probability, which is a probability and not a similarity",
}


def parse_stored_settings(stored: str | bytes) -> dict[str, Any]:
    """Return the sections of `stored` without the removed keys. A `dpml_weight` of 0 becomes `patches: false`."""
    sections = json.loads(stored)
    if sections.get("matcher", {}).get("dpml_weight") == 0:
        sections.setdefault("embedder", {})["patches"] = False
    for section, key in _ADVICE_BY_REMOVED_KEY:
        sections.get(section, {}).pop(key, None)
    return sections


def check_removed_keys(sections: object) -> None:
    """Raise a ValueError that names each removed key in a site file's `sections`, and its replacement."""
    messages = [
        f"the key '{section}.{key}' was removed ({advice})"
        for (section, key), advice in _ADVICE_BY_REMOVED_KEY.items()
        if isinstance(sections, dict) and isinstance(sections.get(section), dict) and key in sections[section]
    ]
    if messages:
        raise ValueError("; ".join(messages))
