"""What the accelerators need, for tests that use litert:gpu or litert:npu."""

import functools
import importlib.util
import os
import subprocess
import sys

from support.program import ROOT, missing

SOFTWARE_DRIVER = ROOT / ".venv" / "lavapipe" / "env.sh"
VARIABLES = ("VK_ICD_FILENAMES", "LD_LIBRARY_PATH", "XDG_RUNTIME_DIR")


@functools.cache
def _working_variables():
    variables = {}
    if SOFTWARE_DRIVER.exists():
        command = ["sh", "-c", '. "$0" && printenv "$@"', SOFTWARE_DRIVER, *VARIABLES]
        values = subprocess.check_output(command, text=True).splitlines()
        variables = dict(zip(VARIABLES, values, strict=True))
    probe = [sys.executable, ROOT / "tools" / "gpu_probe.py"]
    done = subprocess.run(probe, env={**os.environ, **variables}, capture_output=True)
    return variables if done.returncode == 0 else None


def environment():
    """The variables to add so that litert:gpu runs."""
    variables = _working_variables()
    if variables is None:
        missing("no Vulkan driver works with LiteRT; tools/setup_gpu.sh installs a software one")
    return dict(variables)


def require_npu():
    """After this, litert:npu,device=cpu runs."""
    if not importlib.util.find_spec("openvino"):
        missing("openvino, which LiteRT's Intel plugin needs, is not installed")
