"""All SQL, and every import of the database driver, is in `crosscam.archive`."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
ARCHIVE_PACKAGE = ROOT / "pipeline" / "crosscam" / "archive"
SQL_PATTERN = re.compile(
    r"\b(SELECT\s|(INSERT|REPLACE)\s.*INTO\s|UPDATE\s.*\sSET\s|DELETE\s+FROM\s|(CREATE|ALTER|DROP)\s+(TABLE|INDEX)\s"
    r"|PRAGMA\s|WHERE\s|BEGIN\s+IMMEDIATE)"
)


def find_sql_lines(source):
    """Return the line numbers of SQL strings, imports of sqlite3 and calls of `Archive`'s statement methods."""
    line_numbers = set()
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Constant(value=str(text)) if SQL_PATTERN.search(text):
                line_numbers.add(node.lineno)
            case ast.alias(name=name) | ast.ImportFrom(module=str(name)) if name.startswith("sqlite3"):
                line_numbers.add(node.lineno)
            case ast.Attribute(attr="execute" | "fetch_value" | "connection") if "archive" in ast.unparse(node.value):
                line_numbers.add(node.lineno)
    return sorted(line_numbers)


@pytest.mark.parametrize(
    "source",
    [
        "import sqlite3",
        "from sqlite3 import connect",
        "query = f'SELECT {column} FROM sightings'",
        "statement = 'INSERT OR IGNORE INTO boxes VALUES (?)'",
        "self._archive.execute(statement)",
    ],
)
def test_find_sql_lines_detects_each_kind_of_violation(source):
    assert find_sql_lines(source) == [1]


def test_no_sql_outside_archive_package():
    paths = [path for package in ("pipeline", "workers") for path in (ROOT / package).rglob("*.py")]
    lines_by_path = {path: lines for path in paths if (lines := find_sql_lines(path.read_text()))}
    assert ARCHIVE_PACKAGE / "database.py" in lines_by_path
    assert {path: lines for path, lines in lines_by_path.items() if ARCHIVE_PACKAGE not in path.parents} == {}
