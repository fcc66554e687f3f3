"""Take a lesson's `talk` cells out of its text. They are the slides of the routes' talks."""

from nbformat import NotebookNode

from course_tools.workshop.handouts import ROUTES, tags_of


def with_talk_attached(cells: list[NotebookNode]) -> list[NotebookNode]:
    """Move each `talk` cell into the metadata of the next cell that is not one."""
    kept, slides = [], []
    for cell in cells:
        if "talk" in tags_of(cell):
            slides.append({"words": cell.source, "routes": _routes_of(cell)})
            continue
        if slides:
            cell.metadata.talk, slides = slides, []
        kept.append(cell)
    if slides:
        raise ValueError(
            f"A talk cell goes before another cell, not last: {slides[-1]['words']}"
        )
    return kept


def _routes_of(cell: NotebookNode) -> list[str]:
    routes = sorted(tags_of(cell) - {"talk"})
    if not routes or not set(routes) <= set(ROUTES):
        raise ValueError(f"A talk cell's other tags are among {list(ROUTES)}: {cell.source}")
    return routes
