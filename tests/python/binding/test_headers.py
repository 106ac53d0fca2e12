"""What the binding repeats of the C headers, checked by the C compiler."""

import ctypes
import pathlib
import re
import subprocess

import pytest

import starkv
from starkv import _library, _optimizers, _structs

INCLUDE = pathlib.Path(__file__).parents[3] / "include"
HEADERS = re.sub(
    r"/\*.*?\*/", "", "".join(map(pathlib.Path.read_text, INCLUDE.rglob("*.h"))), flags=re.S
)

ENUMS = {
    "DTYPES": "SKV_",
    "SCHEDULES": "SKV_SCHEDULE_",
    "MPI_USES": "SKV_MPI_",
    "INITIALIZERS": "SKV_INIT_",
    "COMPRESSIONS": "SKV_COMPRESS_",
    "OPTIMIZERS": "SKV_OPTIMIZER_",
}

# Tells a floating type, a pointer, a struct and the two kinds of integer apart.
KIND = """
#define KIND(x) (__builtin_classify_type(x) == 8 ? 'd' : __builtin_classify_type(x) == 5 ? 'P' : \\
                 __builtin_classify_type(x) == 12 ? 'S' : 'i')
"""


def kind(ctype):
    if issubclass(ctype, ctypes.Structure):
        return "S"
    code = getattr(ctype, "_type_", None)
    return "d" if code == "d" else "i" if isinstance(code, str) and code not in "Pz" else "P"


def c_name(struct):
    return "skv" + re.sub("[A-Z]", lambda match: "_" + match[0].lower(), struct.__name__)


def same_type(expression, ctype):
    return (
        f"sizeof({expression}) == {ctypes.sizeof(ctype)} && KIND({expression}) == '{kind(ctype)}'"
    )


@pytest.fixture
def hold(tmp_path):
    def hold(conditions):
        assert conditions
        lines = [f"CHECK({condition})" for condition in conditions]
        head = "#include <starkv.h>\n#include <stdio.h>\n#define CHECK(x) if (!(x)) puts(#x);"
        (tmp_path / "check.c").write_text("\n".join([head, KIND, "int main(void) {", *lines, "}"]))
        subprocess.run(["cc", f"-I{INCLUDE}", "-o", "check", "check.c"], cwd=tmp_path, check=True)
        assert subprocess.check_output([tmp_path / "check"], text=True) == ""

    return hold


def test_structs(hold):
    conditions = []
    for struct in vars(_structs).values():
        if isinstance(struct, type) and struct.__module__ == _structs.__name__:
            if not issubclass(struct, ctypes.Structure) or struct is _structs.Sized:
                continue
            name = c_name(struct)
            conditions.append(f"sizeof({name}) == {ctypes.sizeof(struct)}")
            for field, ctype in struct._fields_:
                conditions.append(f"offsetof({name}, {field}) == {getattr(struct, field).offset}")
                conditions.append(same_type(f"(({name} *)0)->{field}", ctype))
    hold(conditions)


def test_constants(hold):
    values = {f"SKV_ERR_{status.name}": status.value for status in starkv.Status}
    assert set(values) == set(re.findall(r"(SKV_ERR_\w+) =", HEADERS))
    for name, value in vars(_structs).items():
        if isinstance(value, int):
            values[f"SKV_{name}"] = value
        elif name in ENUMS:
            values.update({ENUMS[name] + member.upper(): value[member] for member in value})
    hold([f"{name} == {value}" for name, value in values.items()])


def test_prototypes(hold):
    conditions = []
    for name, ctypes_of in _library.PROTOTYPES.items():
        result, parameters = re.search(
            rf"SKV_API ([\w *]+?) ?{name}\((.*?)\);", HEADERS, re.S
        ).groups()
        parameters = [] if parameters == "void" else parameters.split(",")
        types = [result] + [re.sub(r"\w+$", "", parameter.strip()) for parameter in parameters]
        assert len(types) == len(ctypes_of), name
        for declared, ctype in zip(types, ctypes_of):
            assert (declared == "void") == (ctype is None), name
            if ctype is not None:
                conditions.append(f'"{name}" && {same_type(f"*({declared} *)0", ctype)}')
            target = getattr(ctype, "_type_", None)
            if isinstance(target, type):
                conditions.append(f'"{name}" && {same_type(f"*({declared})0", target)}')
    hold(conditions)


def test_the_defaults_of_optimizers(hold):
    conditions = []
    for name in _structs.OPTIMIZERS:
        struct = _optimizers.to_c(getattr(starkv, name)(lr=0.5))
        for field, _ in struct._fields_:
            conditions.append(f"skv_{name.lower()}(0.5).{field} == {getattr(struct, field)!r}")
    hold(conditions)
