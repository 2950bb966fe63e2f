"""Work that runs beside a `with` block."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event


@contextmanager
def in_background(jobs: Sequence[Callable[[Event], object]]) -> Iterator[None]:
    """Each job gets a thread, and an event that tells it to stop. A job's error is raised here."""
    stopping = Event()
    with ThreadPoolExecutor(len(jobs)) as threads:
        running = [threads.submit(job, stopping) for job in jobs]
        try:
            yield
        finally:
            stopping.set()
            for job in running:
                job.result()
