"""Hatchling's build hook. It adds `configure` to an sdist, and libstarkv to a wheel.

Both are made in a temporary copy of the sources, so a checkout and its builds are left alone.
"""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.builders.sdist import SdistBuilder

LIBRARY_IN_PACKAGE = "starkv/_native/libstarkv.so"
AUTORECONF_OUTPUTS = [
    "Makefile.in",
    "aclocal.m4",
    "build-aux/*",
    "config.h.in",
    "configure",
    "m4/libtool.m4",
    "m4/lt*.m4",
]


def run(folder: Path, *command: str) -> None:
    """The command's own output says what is wrong, so a failure adds no traceback to it."""
    print("+", shlex.join(command), flush=True)
    if subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL).returncode != 0:
        raise SystemExit(f"StarKV was not built: {command[0]} failed, for the reason above.")


def require(program: str, debian_package: str) -> None:
    if not shutil.which(program):
        raise SystemExit(f"{program} was not found. On Debian, install {debian_package}.")


def autoreconf_outputs(root: Path) -> list[Path]:
    return [path.relative_to(root) for pattern in AUTORECONF_OUTPUTS for path in root.glob(pattern)]


def prepare_sources(root: Path, copy: Path) -> None:
    """Copies the sources, and makes them ready to be configured."""
    files = {Path(file.relative_path) for file in SdistBuilder(str(root)).recurse_included_files()}
    # A checkout's `configure` may be older than its sources.
    is_release = (root / "configure").exists() and not (root / ".git").exists()
    if is_release:
        files.update(autoreconf_outputs(root))
    # With one time stamp on all files, make sees no reason to run Automake.
    stamp = copy.stat().st_mtime
    for file in files:
        (copy / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(root / file, copy / file)
        os.utime(copy / file, (stamp, stamp))
    if not is_release:
        require("autoreconf", "autoconf")
        require("automake", "automake")
        require("libtoolize", "libtool")
        run(copy, "autoreconf", "--install")


def build_library(sources: Path) -> Path:
    require("make", "make")
    flags = shlex.split(os.environ.get("STARKV_CONFIGURE_FLAGS", ""))
    run(sources, "./configure", "--disable-dependency-tracking", *flags)
    jobs = [] if "-j" in os.environ.get("MAKEFLAGS", "") else [f"-j{len(os.sched_getaffinity(0))}"]
    run(sources, "make", *jobs, "libstarkv.la")
    return (sources / ".libs" / "libstarkv.so").resolve(strict=True)


class BuildHook(BuildHookInterface):  # type: ignore[type-arg, unused-ignore]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.scratch = tempfile.TemporaryDirectory(prefix="starkv-build-")
        root, sources = Path(self.root), Path(self.scratch.name)
        prepare_sources(root, sources)
        additions = build_data["force_include"]
        if self.target_name == "sdist":
            additions.update({str(sources / f): str(f) for f in autoreconf_outputs(sources)})
            return

        library = build_library(sources)
        if version == "editable":
            in_place = root / "python" / LIBRARY_IN_PACKAGE
            in_place.parent.mkdir(exist_ok=True)
            in_place.unlink(missing_ok=True)  # a running process may have it mapped
            shutil.copy(library, in_place)
        else:
            additions[str(library)] = LIBRARY_IN_PACKAGE
        # ctypes loads the library, so it fits every Python 3.
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
