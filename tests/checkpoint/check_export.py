"""check_export.py CHECKPOINT ALL SOME

Reads two exports of sample.c with the safetensors package, and compares them with its checkpoint.
"""

import sys
from pathlib import Path

import reader
import safetensors

TYPES = {
    "F32": "float32",
    "F64": "float64",
    "F16": "float16",
    "BF16": "bfloat16",
    "I32": "int32",
    "I64": "int64",
}


def tensors_in(path):
    """Not through NumPy, which has no bfloat16."""
    tensors = {}
    for name, tensor in safetensors.deserialize(Path(path).read_bytes()):
        dtype = TYPES[tensor["dtype"]]
        tensors[name] = dtype, tensor["shape"], reader.decode(dtype, bytes(tensor["data"]))
    return tensors


def check_all(keys, path):
    tensors = tensors_in(path)
    metadata = {"format": "pt"}
    for name, key in keys.items():
        values, shape = key.arrays["value"], key.shape
        items = list(values)
        if key.is_sparse:
            metadata[f"{name}.shape"] = str(shape).replace(" ", "")
            metadata[f"{name}.initializer"] = key.initializer[0]
            dtype, id_shape, items = tensors.pop(f"{name}.ids")
            assert (dtype, id_shape, sorted(items)) == ("int64", [len(values)], sorted(values))
            name, shape = f"{name}.rows", [len(items), *shape[1:]]
        elements = [number for item in items for number in values[item]]
        assert tensors.pop(str(name)) == (key.dtype, shape, elements), name
    assert not tensors
    with safetensors.safe_open(path, "numpy") as file:
        assert file.metadata() == metadata
        assert file.get_tensor("float64").tolist() == [[1, -2, 3], [-4, 5, -96]]


def check_some(path):
    tensors = tensors_in(path)
    dtype, shape, drawn = tensors.pop("drawn")
    assert (dtype, shape, drawn[4:6]) == ("float16", [4, 2], [5, 6])
    initial = drawn[:4] + drawn[6:]
    assert len(set(initial)) == 6 and all(0 < abs(number) <= 0.5 for number in initial)
    assert tensors == {
        "no rows": ("float16", [4, 2], [0] * 8),
        "float64": ("float16", [2, 3], [1, -2, 3, -4, 5, -96]),
        "int32": ("int32", [2, 3], [1, -2, 3, -4, 5, -96]),
    }


if __name__ == "__main__":
    check_all(reader.read(sys.argv[1]).keys, sys.argv[2])
    check_some(sys.argv[3])
