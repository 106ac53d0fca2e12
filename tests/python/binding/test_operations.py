"""Dense operations, on any number of ranks."""

import numpy as np
import pytest
from helpers import add, floats, pulled, refused

import starkv


def test_a_store_says_what_it_is(kv):
    assert (kv.type, kv.rank, kv.num_workers) == ("dist_sync", starkv.rank(), starkv.num_workers())
    assert kv.is_capable("Optimizer")
    with refused("INVALID", "flying"):
        kv.is_capable("flying")
    with refused("INVALID", "dist_sync"):
        starkv.create("dsit_sync")
    with starkv.create("LOCAL") as local:
        assert (local.type, local.rank, local.num_workers) == ("local", 0, 1)
    local.close()
    for call in (local.keys, local.wait, local.barrier, lambda: local.push(0, floats(1))):
        with refused("STATE", "the store is closed"):
            call()


def test_values_add_up_and_replace_what_is_stored(kv):
    value = floats(1, 2, 3)
    kv.init("1", value)
    kv.push("1", [value] * 4)
    assert pulled(kv, "1").tolist() == [kv.num_workers * x for x in (4, 8, 12)]
    kv.init("2", value)
    assert pulled(kv, "2").tolist() == [1, 2, 3]


def test_pushpull_into_one_output_and_in_place(kv):
    values, out = [floats(1) for _ in range(4)], floats(0)
    kv.init(0, floats(0))
    kv.pushpull(0, values, out=[out] * 4)
    kv.pushpull(0, values)
    kv.wait([out, values])
    assert [array[0] for array in [out, *values]] == [4 * kv.num_workers] * 5


def test_the_store_keeps_values_and_not_arrays(kv):
    value = floats(1)
    kv.init(0, floats(0))
    kv.push(0, value)
    kv.wait(value)
    value[0] = 9
    assert pulled(kv, 0)[0] == kv.num_workers


def test_lists_of_keys(kv):
    keys = [3, "3", "é\udcff", -(2**63)]
    kv.init(keys, [floats(0)] * 4)
    kv.push(keys, [floats(1), [floats(1), floats(1)], (floats(3),), floats(4)])
    outs = [floats(0), floats(0), [floats(0), floats(0)], floats(0)]
    kv.pull(tuple(keys), out=outs, priority=np.int64(-1))
    kv.push([], [])
    kv.wait()
    assert np.hstack([np.ravel(out) for out in outs]).tolist() == [
        kv.num_workers * x for x in (1, 2, 3, 3, 4)
    ]
    assert kv.keys() == [-(2**63), 3, "3", "é\udcff"]
    kv.delete(np.int32(3))
    assert 3 not in kv.keys()


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32", "int64"])
@pytest.mark.parametrize("shape", [(), (0, 3), (5, 7)])
def test_types_and_shapes(kv, dtype, shape):
    values = [np.random.default_rng(r).integers(-9, 9, shape) for r in range(kv.num_workers)]
    mine = np.array(values[kv.rank], dtype)
    kv.init("key", mine, slice_bytes=56)
    kv.push("key", mine)
    info = kv.describe("key")
    assert (info.shape, info.dtype, info.is_sparse) == (shape, dtype, False)
    assert (info.slices > 1) == (shape == (5, 7))
    assert np.array_equal(pulled(kv, "key", "float64"), sum(values))


def test_broadcast_and_overwrite(kv):
    last = kv.num_workers - 1
    value, other, out = floats(kv.rank + 1), floats(kv.rank + 10), floats(0)
    kv.broadcast("a", value, out=out)
    kv.broadcast(["b", "c"], [value, other], root=last)
    kv.wait()
    assert (out[0], value[0], other[0]) == (1, last + 1, last + 10)
    kv.set_optimizer(starkv.SGD(lr=0.1, gradient_scale=1 / kv.num_workers))
    kv.overwrite("a", floats(5 + kv.rank))
    kv.push("a", floats(1))
    assert pulled(kv, "a") == pytest.approx(4.9)


def test_no_gradient_and_accumulation(kv):
    kv.init(["w", "v"], [floats(7), floats(0)])
    kv.push("w", starkv.NO_GRADIENT)
    assert pulled(kv, "w")[0] == 7
    kv.accumulate("w", floats(100))
    kv.drop_accumulated("w")
    kv.accumulate(["w", "v"], [[floats(1), floats(2)], floats(5)])
    out = floats(0)
    kv.pushpull("w", floats(4) if kv.rank == 0 else starkv.NO_GRADIENT, out=out)
    kv.wait(out)
    assert out[0] == 3 * kv.num_workers + 4
    with refused("INVALID", "NO_GRADIENT"):
        kv.pull("w", out=starkv.NO_GRADIENT)


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda kv, x: kv.push(2**63, x), "must be from"),
        (lambda kv, x: kv.push("w\0", x), "null character"),
        (lambda kv, x: kv.push("w", x, priority=2**32), "priority is 4294967296"),
        (lambda kv, x: kv.push(["w", "w"], [x]), "2 keys"),
        (lambda kv, x: kv.push(["w"], x), "no list"),
        (lambda kv, x: kv.pushpull("w", x, out=[]), "empty list"),
        (lambda kv, x: kv.push("w", floats(1, 2)), r"\(2"),
        (lambda kv, x: kv.push("w", x.astype("float64")), "float64"),
        (lambda kv, x: kv.broadcast("w", x, root=99), "99"),
        (lambda kv, x: kv.init("new", x, initializer="ones"), "'uniform'"),
        (lambda kv, x: starkv.Adam(betas=[0.9]), "two numbers"),
        (lambda kv, x: kv.commit_step(max_norm=0), "above 0"),
        (lambda kv, x: starkv.create("dist_async", max_staleness=0), "max_staleness is 0"),
    ],
)
def test_bad_values_are_refused(kv, call, words):
    kv.init("w", floats(5))
    with refused("INVALID", words):
        call(kv, floats(1))
    assert kv.keys() == ["w"] and pulled(kv, "w")[0] == 5


def test_bad_types_and_keys_are_refused(kv):
    kv.init(1, floats(5))
    for key, value in [(1.0, floats(1)), (b"w", floats(1)), (1, 2.0), (1, [2.0]), (1, None)]:
        with pytest.raises(TypeError):
            kv.push(key, value)
    for call, words in [
        (lambda: kv.push(np.arange(1), [floats(1)]), "a key .* not ndarray"),
        (lambda: kv.set_optimizer(starkv.SGD(momentum="0.9")), "momentum must be a number"),
        (lambda: kv.save("absent/saved", note="text"), "note must be bytes"),
    ]:
        with pytest.raises(TypeError, match=words):
            call()
    with refused("NOT_FOUND", '"1"'):
        kv.push("1", floats(1))
    with refused("EXISTS", "1"):
        kv.init(1, floats(1))


def test_ranks_that_disagree_both_hear_of_it(kv):
    if kv.num_workers == 1:
        pytest.skip("needs two ranks")
    kv.init("w", np.zeros((2, 3) if kv.rank else (3, 2), np.float32))
    with refused("MISMATCH", r"3, ?2.*2, ?3|2, ?3.*3, ?2"):
        kv.wait()
    assert starkv.describe().bytes_sent > 0


@pytest.mark.parametrize("together", [False, True])
def test_a_rank_that_leaves_is_absent(kv, together):
    with starkv.create("dist_sync") as second:
        kv.set_updater(add)
        kv.init("w", floats(0))
        seen = []
        for _ in range(3 if kv.rank == 0 else 2):
            kv.push("w", floats(1))
            seen.append(pulled(kv, "w")[0])
        starkv.leave(second, kv) if together else kv.leave()
    n = kv.num_workers
    assert seen == [n, 2 * n, 2 * n + 1][: len(seen)]
    assert pulled(kv, "w")[0] == 2 * n + 1


def test_an_asynchronous_store_applies_every_push():
    with starkv.create("dist_async", max_staleness=5, slice_bytes=4) as kv:
        kv.set_optimizer(starkv.SGD(lr=1))
        kv.init("w", floats(0, 0, 0))
        for _ in range(kv.rank + 1):
            kv.push("w", floats(1, 2, 3))
        kv.barrier()
        pushes = sum(range(kv.num_workers + 1))
        assert pulled(kv, "w").tolist() == [-pushes, -2 * pushes, -3 * pushes]


@pytest.mark.parametrize("schedule", ["serial", "fifo", "priority"])
def test_every_schedule_gives_the_same(kv, schedule):
    starkv.set_schedule(schedule)
    assert starkv.describe().schedule == schedule
    kv.set_updater(add)
    values = [floats(0) for _ in range(4)]
    kv.init(list(range(4)), values)
    for _ in range(5):
        for key, value in enumerate(values):
            kv.pushpull(key, floats(key), out=value, priority=key)
        kv.wait(values[0])
    starkv.wait_all()
    assert [value[0] for value in values] == [5 * kv.num_workers * key for key in range(4)]
