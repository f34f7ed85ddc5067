"""Points programs at the ONNX Runtime and QNN of this Python environment."""

import os
import sysconfig
from pathlib import Path

LIBRARIES = {
    "DUNNOCK_ORT_LIBRARY": "onnxruntime/capi/libonnxruntime.so.*",
    "DUNNOCK_QNN_LIBRARY": "onnxruntime_qnn/libonnxruntime_providers_qnn.so",
}


def announce() -> None:
    """Sets each variable that the user has not, and turns telemetry off."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    for name, pattern in LIBRARIES.items():
        for library in Path(sysconfig.get_path("platlib")).glob(pattern):
            os.environ.setdefault(name, str(library))
