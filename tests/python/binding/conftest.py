import pathlib
import shutil
import tempfile

import numpy as np
import pytest

import starkv

pytest.register_assert_rewrite("helpers")


@pytest.fixture
def kv():
    """A store of all ranks. Closing it fails the test if a failure has gone unreported."""
    with starkv.create("dist_sync") as store:
        yield store


@pytest.fixture
def local():
    with starkv.create("local") as store:
        yield store


@pytest.fixture
def folder(kv):
    """One that all ranks share."""
    name = np.zeros(1024, np.int32)
    if kv.rank == 0:
        made = tempfile.mkdtemp()
        name[: len(made)] = list(map(ord, made))
    kv.broadcast("folder", name)
    kv.delete("folder")
    kv.wait()
    path = pathlib.Path("".join(map(chr, name[name > 0])))
    yield path
    kv.barrier()
    if kv.rank == 0:
        shutil.rmtree(path)
