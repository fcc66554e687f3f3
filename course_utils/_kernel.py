"""Whether the course is running in a notebook."""

import sys
from typing import Any


def kernel_shell() -> Any:
    """The running Jupyter shell, or None in a script. IPython is not imported to find out."""
    ipython = sys.modules.get("IPython")
    shell = ipython.get_ipython() if ipython else None
    return shell if hasattr(shell, "kernel") else None
