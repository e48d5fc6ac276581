import json
import subprocess
import sys
from datetime import datetime, timedelta

LOGGING_SCRIPT = """
import logging
from crosscam_workers.cli.logs import configure_logging
configure_logging(as_json=True)
logging.getLogger("crosscam.run").info("%d cameras", 2)
logging.getLogger("library").error("failed", exc_info=ValueError("cause"))
"""


def test_json_logs_have_documented_keys_and_one_line_per_record():
    stderr = subprocess.run([sys.executable, "-c", LOGGING_SCRIPT], capture_output=True, text=True, check=True).stderr
    records = list(map(json.loads, stderr.splitlines()))
    assert [datetime.fromisoformat(record.pop("time")).utcoffset() for record in records] == [timedelta(0)] * 2
    assert records == [
        {"level": "info", "logger": "crosscam.run", "message": "2 cameras"},
        {"level": "error", "logger": "library", "message": "failed\nValueError: cause"},
    ]
