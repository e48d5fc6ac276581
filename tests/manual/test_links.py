"""The manual's relative links and anchors."""

import re

import pytest

from manual.pages import PAGE_NAMES, ROOT, read_prose


def list_anchors(page_name):
    """Return the anchors that GitHub generates for the page's headings."""
    headings = re.findall(r"^#+ (.*)", read_prose(page_name), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def list_relative_links(page_name):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", read_prose(page_name)) if "://" not in link]


def is_resolvable(page_name, link):
    relative_path, _, anchor = link.partition("#")
    target_path = (ROOT / page_name).parent / relative_path if relative_path else ROOT / page_name
    return target_path.exists() and (not anchor or anchor in list_anchors(target_path))


@pytest.mark.parametrize("page_name", PAGE_NAMES)
def test_relative_links_resolve(page_name):
    assert [link for link in list_relative_links(page_name) if not is_resolvable(page_name, link)] == []


def test_readme_links_to_every_page():
    assert set(PAGE_NAMES) - {"README.md"} <= set(list_relative_links("README.md"))
