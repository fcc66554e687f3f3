"""Helpers for the course. Each subpackage's `__all__` is its public API."""

from course_utils import _busy_cores, _skipped_cells, _stopping

# In a notebook these must be in place before torch starts to load. Elsewhere they do nothing.
_busy_cores.spin_briefly()
_stopping.stop_cleanly()
_skipped_cells.explain_skipped_cells()
