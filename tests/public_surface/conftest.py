"""Compare the names that users and stored data depend on with the files in snapshots/, one name per line.

`make snapshots` adds new lines. It never removes one: that breaks users, so it takes a manual edit and a changelog
entry.
"""

import os
from pathlib import Path

import pytest

SNAPSHOT_DIRECTORY = Path(__file__).with_name("snapshots")


@pytest.fixture
def assert_snapshot():
    def compare_lines(snapshot_name, lines):
        path = SNAPSHOT_DIRECTORY / f"{snapshot_name}.txt"
        actual, expected = set(lines), set(path.read_text().splitlines() if path.exists() else ())
        assert actual, f"no lines were collected for {path.name}"
        if os.environ.get("UPDATE_SNAPSHOTS"):
            expected |= actual
            path.write_text("".join(f"{line}\n" for line in sorted(expected)))
        problems = [f"removed or changed, which breaks users: {line}" for line in sorted(expected - actual)]
        problems += [f"new, pin it with `make snapshots`: {line}" for line in sorted(actual - expected)]
        if problems:
            pytest.fail("\n".join([f"{path} differs:", *problems]), pytrace=False)

    return compare_lines
