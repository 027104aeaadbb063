"""``pimae prepare rooms`` as a user runs it, start-up and writing included."""

from collections.abc import Iterator

from pimae.bench.measure import Row
from pimae.bench.prepare import time_command


def run() -> Iterator[Row]:
    yield time_command('rooms', 500, '--frames', '500')
