"""check_sample.py FILE STEPS RESIDUAL...

Compares a checkpoint of sample.c with what the optimizers' formulas give after that many steps.
There is one RESIDUAL for each rank that saved it, and 0 where the rank has none."""

import math
import sys

import reader

RATE, GRADIENT = 0.125, 0.5
COMMON = {"learning_rate": RATE, "gradient_scale": 1}
ADAM = COMMON | {"beta1": 0.9, "beta2": 0.999, "epsilon": 1e-8}
RULES = {
    "SGD": COMMON | {"momentum": 0.5, "nesterov": 1},
    "Adam": ADAM,
    "AdamW": ADAM | {"weight_decay": 0.01},
    "AdaGrad": COMMON | {"epsilon": 1e-10},
    "RMSProp": COMMON | {"momentum": 0.5, "alpha": 0.99, "epsilon": 1e-8, "centered": 1},
    "FTRL": COMMON | {"l1": 0.01, "beta": 1},
}
# Name: element type, shape, elements. No step changes them.
CONSTANTS = {
    dtype: (dtype, [2, 3], [1, -2, 3, -4, 5, -96])
    for dtype in ("float32", "float64", "float16", "bfloat16", "int32", "int64")
} | {
    "\x01" * 1024: ("float32", [1], [1]),
    '"a\\b"/\n\t\x7f {caf\xe9 \U0001f642}': ("float16", [1], [2]),
    -(2**63): ("float32", [1], [3]),
    "scalar": ("float32", [], [4]),
    "empty": ("float32", [0, 3], []),
}


def after(steps, kind, w=1.0):
    """An element's arrays. The kind "momentum" is the store's rule."""
    g, m, v, a = GRADIENT, 0, 0, 0
    for t in range(1, steps + 1):
        if kind in ("SGD", "momentum"):
            m = 0.5 * m + g
            w -= RATE * (g + 0.5 * m if kind == "SGD" else m)
            state = {"momentum_buffer": m}
        elif kind in ("Adam", "AdamW"):
            w *= 1 - RATE * RULES[kind].get("weight_decay", 0)
            m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
            w -= RATE * m / (1 - 0.9**t) / math.sqrt(v / (1 - 0.999**t))
            state = {"exp_avg": m, "exp_avg_sq": v}
        elif kind == "AdaGrad":
            v += g * g
            w -= RATE * g / math.sqrt(v)
            state = {"sum": v}
        elif kind == "RMSProp":
            v, a = 0.99 * v + 0.01 * g * g, 0.99 * a + 0.01 * g
            m = 0.5 * m + g / math.sqrt(v - a * a)
            w -= RATE * m
            state = {"square_avg": v, "momentum_buffer": m, "grad_avg": a}
        else:
            m += g - (math.sqrt(v + g * g) - math.sqrt(v)) * w / RATE
            v += g * g
            w = -math.copysign(max(abs(m) - 0.01, 0), m) * RATE / (1 + math.sqrt(v))
            state = {"z": m, "n": v}
    return state | {"value": w}


def check_item(key, item, steps, columns):
    assert key.updates[item] == steps and key.arrays.keys() == columns[0].keys(), key
    for name, array in key.arrays.items():
        for actual, column in zip(array[item], columns, strict=True):
            assert math.isclose(actual, column[name], rel_tol=1e-5), (name, column, key)


def check_dense(keys, steps):
    for name, (dtype, shape, elements) in CONSTANTS.items():
        key = keys.pop(name)
        values = [value for (value,) in key.arrays["value"].values()]
        assert (key.dtype, key.is_sparse, key.shape, values) == (dtype, False, shape, elements)
        assert key.settings == (("replace", {}) if name == "int64" else None, None, None)
    for kind, numbers in RULES.items():
        key = keys.pop(kind)
        assert key.settings == ((kind, numbers), None, None), key
        for item in range(3):
            check_item(key, item, steps, [after(steps, kind)])
    master = after(steps, "momentum", 256)
    master |= {"value": 256, "remainder": master["value"] - 256}
    check_item(keys.pop("master"), 2, steps, [master])


def check_sparse(keys, steps):
    table, drawn, no_rows = keys.pop("table"), keys.pop("drawn"), keys.pop("no rows")
    assert table.is_sparse and table.shape == [2**40, 2] and table.stored == {7: 1, 2**39: 1}
    assert (table.slice_bytes, table.initializer) == (0, ("zeros", 0, 0))
    check_item(table, 7, steps, [after(steps, "momentum", w) for w in (1, 2)])
    check_item(table, 2**39, steps, [after(steps, "momentum", 0)] * 2)
    assert (drawn.slice_bytes, drawn.initializer) == (-1, ("uniform", 9, 0.5))
    assert drawn.arrays == {"value": {2: [5, 6]}}
    assert (no_rows.dtype, no_rows.shape, no_rows.stored) == ("float64", [4, 2], {})


def main(path, steps, *residuals):
    checkpoint = reader.read(path)
    assert (checkpoint.ranks, checkpoint.note) == (len(residuals), b"epoch 2")
    rule = "SGD", COMMON | {"momentum": 0.5}
    assert checkpoint.settings == (rule, ("sum", {"clip_value": 64}), ("none", {}))
    check_dense(checkpoint.keys, int(steps))
    check_sparse(checkpoint.keys, int(steps))
    coded = checkpoint.keys.pop("coded")
    assert coded.settings == (None, ("mean", {}), ("2bit", {"threshold": 8}))
    expected = {rank: float(text) for rank, text in enumerate(residuals) if float(text)}
    assert coded.residuals == {rank: dict.fromkeys(range(3), [r]) for rank, r in expected.items()}
    assert not checkpoint.keys


if __name__ == "__main__":
    main(*sys.argv[1:])
