import subprocess
import sys


def test_run_command_does_not_import_matplotlib():
    program = "import sys, crosscam.export.render, crosscam_workers.cli.site_run; print('matplotlib' in sys.modules)"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert result.stdout.strip() == "False"
