"""Lesson 11's design task. Measurements give the mark, and the design gives the reason."""

from collections.abc import Callable, Mapping
from typing import Any

from course_tools.progress import design_task
from course_tools.progress.passes import show_a_task

_PAYLOAD = 8


def mark_design(design: Mapping[str, Any], measure: Callable[..., Mapping]) -> dict[str, int]:
    """Show the verdict on `measure(**design)`, which gives "bytes a token" and "score".

    Returns the design, or a reference if it is not filled in, or breaks a rule.
    """
    try:
        is_filled_in = design_task.is_filled_in(design)
    except ValueError as error:
        show_a_task("design", "wrong", [("bad", "✗ Not yet: it breaks a rule.", str(error))])
        return dict(design_task.REFERENCE)
    if not is_filled_in:
        blank = "plain", "Not tried yet.", "Put a number in place of each None."
        show_a_task("design", "unattempted", [blank])
        return dict(design_task.REFERENCE)

    measured = measure(**design)
    found = design_task.in_words(measured)
    if design_task.passes(measured):
        show_a_task("design", "correct", [("good", "✓ Correct.", found)])
    else:
        name, hint = _mistake(measured["bytes a token"], **design)
        card = "bad", f"✗ Not yet: {name}.", f"{found}\nHint: {hint}"
        show_a_task("design", "wrong", [card])
    return dict(design)


def _mistake(size: int, n_heads: int, n_kv_heads: int, d_head: int) -> tuple[str, str]:
    if size > design_task.MOST_BYTES:
        return "over budget", "Only two of your three numbers affect the cache (lesson 06)."
    if n_heads < design_task.N_REQUESTS:
        return "too few heads", "How many requests can one pattern serve (lesson 02)?"
    if n_kv_heads * d_head < _PAYLOAD:
        return (
            "values too narrow",
            f"A payload is {_PAYLOAD} numbers. Do they fit in the cache?",
        )
    if d_head < _PAYLOAD and n_heads // n_kv_heads < design_task.N_REQUESTS:
        return "heads too narrow", "Each head can bring back only a part of one payload."
    return (
        "not learned",
        "This could work, but training did not get there: two heads may have settled on the "
        "same request. A spare head, or a little more width, makes that less likely.",
    )
