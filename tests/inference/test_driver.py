import shutil
import subprocess
import sys

import pytest


@pytest.mark.skipif(not shutil.which("gcc") or sys.platform != "linux", reason="needs gcc on Linux")
def test_driver_without_linker_cache_entry_resolves_after_loading(tmp_path):
    command = ["gcc", "-shared", "-Wl,-soname,libmock.so.1", "-o", tmp_path / "libmock.so.1", "-xc", "-"]
    subprocess.run(command, input=b"int get_answer(void) { return 42; }", check=True)
    program = (
        "import ctypes, sys; from crosscam.inference import driver\n"
        "assert driver.load_driver_library('mock') is None\n"
        "driver._UNREGISTERED_DIRECTORIES = sys.argv[1:]; driver.load_driver_library('mock')\n"
        "print(ctypes.CDLL('libmock.so.1').get_answer())"
    )
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True) == "42\n"
