"""Points the library at the packages of the `npu` extra."""

import os
from importlib.util import find_spec
from pathlib import Path

_LIBRARIES = {
    "DUNNOCK_ORT_LIBRARY": ("onnxruntime", "capi/libonnxruntime.so*"),
    "DUNNOCK_QNN_LIBRARY": ("onnxruntime_qnn", "libonnxruntime_providers_qnn.so"),
}


def announce() -> None:
    """Sets each variable that the user has not. Neither package is imported."""
    for variable, (package, pattern) in _LIBRARIES.items():
        try:
            spec = find_spec(package)
        except ValueError:  # Something stands in for it in sys.modules.
            continue
        for folder in (spec and spec.submodule_search_locations) or ():
            for library in sorted(Path(folder).glob(pattern)):
                os.environ.setdefault(variable, str(library))
