"""Write the worked edition as a web book with slides, which opens from a folder."""

import tempfile
from pathlib import Path

import nbformat

from course_tools.workshop.book.recording import record_explorers
from course_tools.workshop.book.site import MARK, build_site
from course_tools.workshop.delivery import delivering
from course_tools.workshop.errors import UsageError
from course_tools.workshop.material import MATERIAL, material


def export(folder: Path, live: bool = False) -> None:
    index = folder / "index.html"
    if index.exists() and MARK.encode() not in index.read_bytes():
        raise UsageError(f"{folder} has its own index.html. Choose a new or empty folder.")
    lessons = {
        Path(name).stem: nbformat.read(MATERIAL / name, as_version=4).cells
        for name in material("notebooks/solutions/[0-9][0-9]_*.ipynb")
    }
    with delivering(folder) as delivery, tempfile.TemporaryDirectory() as scratch:
        site = Path(scratch)
        problems = record_explorers(lessons, site) if live else []
        build_site(lessons, site)
        names = [path.relative_to(site).as_posix() for path in site.rglob("*.*")]
        for name in sorted(names):
            if (place := delivery.offer(name, (site / name).read_bytes())) != folder / name:
                newer = f" The newer one is {place.name}." if place else ""
                print(f"Kept {name}, which this command did not write as it is.{newer}")
        for name in delivery.delivered.keys() - set(names):
            if name.startswith("_frames/"):
                delivery.withdraw(name)
    print(f"Open {index}")
    if problems:
        raise UsageError("\n".join(["These lessons' explorers are left as stills:", *problems]))
