"""Reading the manual's Markdown pages."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGE_NAMES = ["README.md", "CHANGELOG.md", *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))]
_CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def read_code_blocks(page_name, *languages):
    """Return the fenced blocks in any of `languages`, in page order. The language of an unlabelled block is ""."""
    return [code for language, code in _CODE_BLOCK.findall((ROOT / page_name).read_text()) if language in languages]


def read_prose(page_name):
    return _CODE_BLOCK.sub("", (ROOT / page_name).read_text())
