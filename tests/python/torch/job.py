"""The job's ranks, and ways to make one of them late."""

import time
from pathlib import Path

import starkv

SOURCE = Path(__file__).resolve().parents[3]
RANK = starkv.rank()
RANKS = starkv.num_workers()
PATIENCE = 30  # seconds, after which a rank takes the other to be stuck


def delay(rank=1):
    """Long enough for the other rank to do a whole step of these tests' models."""
    if rank == RANK:
        time.sleep(0.04)


def wait_for(path):
    """Waits until another rank makes the file."""
    deadline = time.monotonic() + PATIENCE
    while not path.exists():
        assert time.monotonic() < deadline, f"no rank got as far as '{path.name}'"
        time.sleep(0.001)
