"""usage: installed.py FOLDER VERSION RANKS

Checks that `starkv` and its library come from FOLDER, and that a sum over the ranks is right.
"""

import importlib.metadata
import sys
from pathlib import Path

import numpy as np

import starkv

folder, version, ranks = Path(sys.argv[1]).resolve(), sys.argv[2], int(sys.argv[3])

with starkv.create("dist_sync") as kv:
    assert kv.num_workers == ranks
    total = np.zeros(3)
    kv.init("key", total)
    kv.pushpull("key", np.arange(3.0) + kv.rank, out=total)
    kv.wait()
    assert total.tolist() == [sum(i + rank for rank in range(ranks)) for i in range(3)]

assert starkv.__version__ == importlib.metadata.version("starkv") == version
package = folder / "starkv"
assert Path(starkv.__file__).resolve().parent == package
assert (package / "py.typed").exists()
assert str(package / "_native" / "libstarkv.so") in Path("/proc/self/maps").read_text()
