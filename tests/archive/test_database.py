import shutil
import sqlite3
import subprocess
from pathlib import Path

import pytest

from crosscam.archive.database import Archive
from crosscam.errors import CrosscamError, NewerFormatError
from people import create_fake_jpeg, create_tracklet


def test_archive_rejects_old_sqlite_version(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(CrosscamError, match=r"SQLite 3\.35 or later"):
        Archive(tmp_path, create=True)


@pytest.mark.skipif(not shutil.which("sqlite3"), reason="needs the sqlite3 program")
def test_documented_backup_is_complete_and_private(running_site):
    running_site.process_observations(create_tracklet(1, "door", 1, 0))
    manual = (Path(__file__).parents[2] / "docs" / "operations.md").read_text()
    (command,) = [line for line in manual.splitlines() if "sqlite3 archive.sqlite" in line]
    subprocess.run(command, shell=True, cwd=running_site.archive.directory, umask=0o022, check=True)
    copy = running_site.archive.directory / "copy.sqlite"
    assert copy.stat().st_mode & 0o777 == 0o600
    assert sqlite3.connect(copy).execute("SELECT jpeg FROM crops").fetchall() == [(create_fake_jpeg(1),)]


def test_archive_rejects_newer_or_foreign_file_without_changing_it(tmp_path):
    with sqlite3.connect(path := tmp_path / "archive.sqlite") as newer:
        newer.execute("PRAGMA user_version = 3")
    before = path.read_bytes()
    with pytest.raises(NewerFormatError):
        Archive(tmp_path, create=True)
    assert path.read_bytes() == before
    path.write_text("plain words " * 100)
    with pytest.raises(CrosscamError, match="not a readable archive"):
        Archive(tmp_path, create=True)
