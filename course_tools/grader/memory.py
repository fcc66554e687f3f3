"""Refuse an answer the memory that no right answer needs, where the system allows that."""

import contextlib
import sys
from collections.abc import Iterator

import psutil


@contextlib.contextmanager
def memory_capped(megabytes: int) -> Iterator[None]:
    """Let this process grow by no more than `megabytes`. Only Linux has such a limit."""
    if sys.platform != "linux":
        yield
        return
    import resource

    usual, highest = resource.getrlimit(resource.RLIMIT_DATA)
    cap = psutil.Process().memory_info().data + megabytes * 10**6
    if usual != resource.RLIM_INFINITY:
        cap = min(cap, usual)
    resource.setrlimit(resource.RLIMIT_DATA, (cap, highest))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, (usual, highest))


def is_short_of_memory(error: BaseException | None) -> bool:
    return isinstance(error, MemoryError) or "DefaultCPUAllocator" in str(error)
