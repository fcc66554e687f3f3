"""Run a notebook in a fresh kernel of this Python, where a false claim or quote is an error."""

import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbformat import NotebookNode

from authoring import quotes

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


@dataclass
class Cost:
    seconds: float = 0
    slowest_cell: float = 0
    peak_bytes: int = 0

    def __str__(self) -> str:
        return (
            f"{self.seconds:5.0f} s, slowest cell {self.slowest_cell:4.1f} s, "
            f"peak {self.peak_bytes / 1e9:.2f} GB"
        )


def own_kernel() -> AsyncKernelManager:
    """Make a kernel of this interpreter, and not of one that the user has installed."""
    return AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))


def run(notebook: NotebookNode, folder: Path) -> Cost:
    """Fill in the notebook's outputs, leaving out whatever would differ on the next run."""
    manager = own_kernel()
    client = NotebookClient(
        notebook,
        km=manager,
        timeout=600,
        record_timing=False,
        store_widget_state=False,
        extra_arguments=["--IPKernelApp.log_level=ERROR"],
    )
    cost, metadata = Cost(), dict(notebook.metadata)
    started = cell_started = time.perf_counter()

    async def after_cell(cell: NotebookNode, execute_reply: dict, **_: object) -> None:
        nonlocal cell_started
        if not cost.peak_bytes:  # the first interval is mostly the kernel starting
            cell_started = time.perf_counter()
        cost.slowest_cell = max(cost.slowest_cell, time.perf_counter() - cell_started)
        cost.peak_bytes = max(cost.peak_bytes, _peak_bytes(manager.provisioner.pid))  # type: ignore[union-attr]
        if "quoted" in cell.metadata and execute_reply["content"]["status"] == "ok":
            await _compare_quotes(client, cell)
        cell_started = time.perf_counter()

    client.on_cell_executed = after_cell
    client.execute(
        cwd=str(folder), env=os.environ | {"MHA_COURSE_STRICT": "1"}, cleanup_kc=True
    )
    cost.seconds = time.perf_counter() - started

    notebook.metadata = metadata
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = _tidied(cell.outputs)
    return cost


async def _compare_quotes(client: Any, cell: NotebookNode) -> None:
    reply = await client.kc.execute(quotes.code_to_compare(cell), silent=True, reply=True)
    if reply["content"]["status"] != "ok":
        raise AssertionError(reply["content"]["evalue"])


def _peak_bytes(pid: int) -> int:
    """The process's peak memory on Linux, and its present memory elsewhere."""
    status = Path(f"/proc/{pid}/status")
    if status.exists():
        return 1024 * int(status.read_text().split("VmHWM:")[1].split()[0])
    return psutil.Process(pid).memory_info().rss


def _tidied(outputs: list[NotebookNode]) -> list[NotebookNode]:
    kept: list[NotebookNode] = []
    for output in outputs:
        if output.get("metadata", {}).get("still"):  # it becomes the picture of its widget
            kept[-1].data["image/png"] = output.data["image/png"]
            kept[-1].metadata = {k: v for k, v in output.metadata.items() if k != "still"}
        elif output.output_type != "stream":
            output.data.pop(WIDGET_VIEW, None)  # without its kernel it shows as an error
            if output.data:  # a finished progress bar is empty
                kept.append(output)
        elif output.name == "stderr":
            raise ValueError(f"A lesson printed a warning. Remove its cause:\n{output.text}")
        elif kept and kept[-1].output_type == "stream":
            kept[-1].text += output.text
        else:
            kept.append(output)
    return kept
