import re
from pathlib import Path

import pytest

MANUAL_DIRECTORY = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["evaluation.md", "reranking.md"])
def test_python_examples_run(page):
    examples = re.findall(r"```python\n(.*?)```", (MANUAL_DIRECTORY / page).read_text(), re.DOTALL)
    assert examples
    for example in examples:
        exec(example, {})
