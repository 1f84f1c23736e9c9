"""Tests of importing torch in a background thread."""

import subprocess
import sys

PROGRAM = """
import sys
from trendtui.engine.explanation.torch_import import start_torch_import

assert start_torch_import() is start_torch_import()
print(sys.modules["torch"].Tensor.__name__)  # SciPy does this whenever torch is in sys.modules
"""


def test_torch_attribute_access_waits_for_import():
    process = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, timeout=120)
    assert (process.stdout, process.stderr) == ("Tensor\n", "")
