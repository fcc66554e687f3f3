"""Keep a lesson quick on a machine that is doing something else too, such as a shared hub.

On Linux, a thread of torch's that has finished its share spins 300,000 times before it sleeps.
If another program has taken a core, it spins in the way of the very thread that it is waiting
for, at every small operation. docs/performance.md has what that costs.
"""

import os

from course_utils._kernel import kernel_shell


def spin_briefly() -> None:
    if kernel_shell() and "OMP_WAIT_POLICY" not in os.environ:  # which this would override
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")
