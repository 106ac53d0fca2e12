"""Row-sparse tensors and keys, on any number of ranks."""

import numpy as np
import pytest
from helpers import Handmade, as_dict, floats, pulled, refused

import starkv
from starkv import RowSparse


def table():
    return RowSparse((5, 2), [0, 1, 4], [[1, 2], [3, 4], [7, 8]])


@pytest.mark.parametrize(
    "ids",
    [
        lambda: [[4, 2], [4, 0]],
        lambda: np.array([[4, 2], [4, 0]], np.int32),
        lambda: [np.array([4, 2, 0])],
        lambda: range(0, 5, 2),
        lambda: starkv.Tensor(np.array([0, 2, 4])),
        lambda: RowSparse((5, 0), [2, 4, 0]),
    ],
)
def test_rows_by_id(kv, ids):
    kv.init("t", table())
    assert kv.describe("t").is_sparse
    out = RowSparse((5, 2))
    kv.row_sparse_pull("t", out=out, row_ids=ids())
    assert as_dict(out) == {0: [1, 2], 2: [0, 0], 4: [7, 8]}
    assert as_dict(starkv.sparse_retain(table(), ids())) == as_dict(out)


def test_several_outputs_share_ids_or_have_their_own(kv):
    kv.init(["a", "b"], [table(), np.arange(10, dtype=np.float32).reshape(5, 2)])
    one, two, looked_up = RowSparse((5, 2)), RowSparse((5, 2)), np.zeros((2, 2))
    kv.row_sparse_pull(["a", "b"], out=[one, [two, looked_up]], row_ids=[4, 1])
    kv.wait(looked_up)
    assert (as_dict(one), as_dict(two)) == ({1: [3, 4], 4: [7, 8]}, {1: [2, 3], 4: [8, 9]})
    assert looked_up.tolist() == [[8, 9], [2, 3]]
    kv.row_sparse_pull("a", out=[one, two], row_ids=[np.array([0]), []])
    assert (as_dict(one), as_dict(two), two.rows.shape) == ({0: [1, 2]}, {}, (0, 2))
    with refused("INVALID", "3 lists for 2 outputs"):
        kv.row_sparse_pull("a", out=[one, two], row_ids=[[0], [1], [2]])
    with refused("INVALID", "not float64"):
        kv.row_sparse_pull("a", out=one, row_ids=[0.0])


def test_a_rank_may_push_no_rows(kv):
    kv.set_optimizer(starkv.SGD(lr=1))
    kv.init("t", np.ones((4, 1), np.float32))
    is_last = kv.rank == kv.num_workers - 1
    kv.push("t", RowSparse((4, 1), [2], [[3]]) if is_last else RowSparse((4, 1), [], []))
    kv.push("t", RowSparse((4, 1)))
    assert pulled(kv, "t").ravel().tolist() == [1, 1, -2, 1]


@pytest.mark.parametrize("lazy, expected", [(True, [0.9, 0.9]), (False, [0.81, 0.9])])
def test_lazy_updates(kv, lazy, expected):
    kv.set_optimizer(starkv.SGD(0.1, momentum=0.9, lazy=lazy, gradient_scale=1 / kv.num_workers))
    kv.init("w", np.ones((2, 1), np.float32))
    for row in (0, 1):
        kv.push("w", RowSparse((2, 1), [row], [[1]]))
    assert pulled(kv, "w").ravel() == pytest.approx(expected)


def test_the_last_row_of_a_huge_table(kv):
    shape, row = (3864334, 2000), np.arange(2000, dtype=np.float32)
    rows = RowSparse(shape)
    kv.init("t", rows)
    rows.assign([shape[0] - 1], row[None])
    kv.push("t", rows)
    kv.row_sparse_pull("t", out=rows, row_ids=rows)
    assert as_dict(rows) == {shape[0] - 1: (kv.num_workers * row).tolist()}


@pytest.mark.parametrize("bad", [-1, 5])
def test_an_id_out_of_range_fails_at_the_wait(kv, bad):
    kv.init("t", table())
    out = RowSparse((5, 2))
    kv.row_sparse_pull("t", out=out, row_ids=[bad])
    with refused("INVALID", str(bad)):
        len(out.ids)
    kv.pull("t", out=out)
    assert as_dict(out) == as_dict(table())


def test_initializers(kv):
    shape = (10**9, 50)
    kv.init("uniform", RowSparse(shape), initializer="uniform", scale=2, seed=2**64 - 1)
    kv.init(["a", "b"], [RowSparse(shape)] * 2, initializer="normal", scale=3, seed=1)
    kv.init("c", RowSparse(shape), initializer="normal", scale=3, seed=2)
    uniform, a, b, c = outs = [np.zeros((200, 50), np.float32) for _ in range(4)]
    kv.row_sparse_pull(["uniform", "a", "b", "c"], out=outs, row_ids=range(200))
    kv.wait()
    assert 1.99 < abs(uniform).max() <= 2 and a.std() == pytest.approx(3, rel=0.05)
    assert np.array_equal(a, b) and not np.array_equal(a, c)


def test_contents_are_copies_both_ways():
    ids, values = np.array([3, 9, 1, 9], np.uint8), np.arange(8.0).reshape(2, 4)
    sparse = RowSparse((4, 2), ids[::2], values.T[:2], dtype=np.float64)
    ids[:], values[:] = 0, 0
    kept = sparse.rows
    sparse.assign(np.zeros(10000, np.int32))
    assert sparse.rows.shape == (10000, 2) and not sparse.rows.any()
    sparse.close()
    assert kept.tolist() == [[0, 4], [1, 5]] and kept.dtype == "float64"
    with refused("STATE", "closed"):
        len(sparse.rows)


def test_rows_that_are_still_being_pulled_are_waited_for(local):
    source, rows = np.arange(2.0**18).reshape(-1, 2), np.zeros((2**17, 2))
    local.init("w", source)
    local.pull("w", out=rows)
    assert RowSparse((9, 2), [4], rows[-1:], "float64").rows.tolist() == source[-1:].tolist()


def test_bfloat16_rows_are_bit_patterns(kv):
    bits = (floats(1.5, -2).view(np.uint32) >> 16).astype(np.uint16).reshape(1, 2)
    exported = Handmade(bits.ctypes.data, (1, 2), code=4, bits=16)
    for key, rows in enumerate([bits, exported]):
        sparse = RowSparse((2, 2), [1], rows, "bfloat16")
        assert sparse.rows.dtype == "uint16" and np.array_equal(sparse.rows, bits)
        kv.init(key, sparse)
        assert pulled(kv, key, "float32").tolist() == [[0, 0], [1.5, -2]]
    with refused("INVALID", "bfloat16, which a RowSparse of float32"):
        RowSparse((2, 2), [1], exported)


@pytest.mark.parametrize(
    "arguments, words",
    [
        (((3, 2), [0], [1, 2]), r"shape \(1, 2\), not \(2,\)"),
        (((3, 2), [0], []), r"shape \(1, 2\)"),
        (((3, 2), None, [[1, 2]]), "needs their ids"),
        (((3, 2), [0.5], [[1, 2]]), "not float64"),
        (((3, 2), [0], [[1.5, 2]], "int32"), "does not convert"),
        (((3, 2), [0], [[2**40, 2]], "int32"), "does not fit"),
        (((3, 2), [0], [[1.5, 2]], "bfloat16"), "does not convert"),
        (((3, 2), None, None, "uint8"), "'float32'"),
        (((),), "at least one dimension"),
        (((-1, 2),), "-1"),
    ],
)
def test_bad_contents_are_refused(arguments, words):
    with refused("INVALID", words):
        RowSparse(*arguments)
