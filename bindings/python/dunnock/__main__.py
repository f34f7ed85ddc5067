"""The `dunnock` command. Importing the package has told the environment where ONNX Runtime is."""

import os
import sys
from typing import NoReturn

from ._native import packaged_file


def main() -> NoReturn:
    os.execv(packaged_file("dunnock"), ["dunnock", *sys.argv[1:]])


if __name__ == "__main__":
    main()
