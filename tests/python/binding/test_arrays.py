"""Which arrays are taken, how their views are ordered, and how long they are kept."""

import copy
import gc
import weakref

import numpy as np
import pytest
from helpers import Gate, Handmade, add, eventually, fail, floats, pulled, refused

import starkv


class Exporting:
    """Hides a NumPy array behind DLPack."""

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__


class ExportingOld:
    def __init__(self, array):
        self.__dlpack__ = lambda stream=None: array.__dlpack__()


FORMS = [np.asarray, Exporting, ExportingOld, lambda array: array.__dlpack__(), starkv.Tensor]
each_form = pytest.mark.parametrize("form", FORMS)


@each_form
def test_memory_is_shared_and_kept_while_in_use(local, form):
    gate = Gate(local)
    value, out = floats(1, 2), floats(0, 0)
    alive = weakref.ref(value)
    local.push(gate.key, floats(0, 0))
    local.pushpull(gate.key, form(value), out=form(out))
    del value
    gc.collect()
    local.init("sweeps", floats(0))
    assert alive() is not None
    gate.open_soon()
    local.wait(form(out))
    assert out.tolist() == [1, 2]
    eventually(lambda: local.wait() or alive() is None)


def test_a_storage_is_kept_when_its_tensor_gets_another(local):
    gate, storages = Gate(local), [floats(1, 2)]
    alive, tensor = weakref.ref(storages[0]), Handmade(storages[0].ctypes.data, (2,))
    tensor.untyped_storage = lambda: storages[0]
    local.pushpull(gate.key, tensor)
    storages[0] = floats(0)
    is_kept = alive() is not None
    gate.open()
    local.wait()
    assert is_kept


@each_form
def test_temporaries_are_let_go_without_a_wait(local, form):
    local.init("w", floats(0))
    local.set_optimizer(starkv.SGD(lr=1))
    alive = weakref.WeakValueDictionary()
    for i in range(4000):
        alive[i] = value = floats(1)
        local.push("w", form(value))
        assert len(alive) < 1600  # C lets 1,024 operations queue up
    assert pulled(local, "w")[0] == -4000


def misaligned():
    return np.zeros(9, np.uint8)[1:].view(np.float32)


@pytest.mark.parametrize(
    "array, words",
    [
        (np.zeros(4, np.float32)[::2], "not contiguous"),
        (np.zeros((2, 2), np.float32).T, "not contiguous"),
        (np.broadcast_to(floats(1), (2,)), "not contiguous"),
        (Exporting(np.zeros((2, 2), np.float32).T), "not contiguous"),
        (Exporting(floats(1, 2)[::-1]), "not contiguous"),
        (misaligned(), "not aligned"),
        (np.zeros(2, np.dtype("float32").newbyteorder()), "byte order"),
        (Exporting(np.zeros(2, np.dtype("float32").newbyteorder())), "does not share"),
        (np.zeros(2, np.uint16), "uint16"),
        (np.zeros(2, object), "object"),
        (Exporting(np.zeros(2, np.complex64)), "complex64"),
        (np.zeros((1,) * 17, np.float32), "17"),
        (Handmade(64, (2,), lanes=4), "float32x4"),
        (Handmade(64, (2,), flags=2), "a copy"),
        (Handmade(64, (2,), version=(2, 0)), "version 2"),
        (Handmade(64, (2,), device=8), "device type 8"),
        (Handmade(64, (2,), device=2), "CUDA"),
    ],
)
def test_unusable_arrays_are_refused_and_never_copied(local, array, words):
    for use in (lambda: local.init("w", array), lambda: starkv.Tensor(array)):
        with pytest.raises(starkv.Error, match=words):
            use()
    assert local.keys() == []


def test_a_used_capsule_is_refused(local):
    class Once:
        capsule = floats(1).__dlpack__()

        def __dlpack__(self, **options):
            return self.capsule

    np.from_dlpack(Once())
    with refused("INVALID", "used_dltensor"):
        local.init("w", Once.capsule)


def test_a_read_only_array_is_a_value_but_no_output(local):
    array = floats(1, 2)
    array.flags.writeable = False
    exported = Handmade(array.ctypes.data, (2,), flags=1)
    local.init("w", floats(0, 0))
    for value in (array, exported, starkv.Tensor(array)):
        local.push("w", value)
        for call in (local.pull, local.pushpull, local.broadcast):
            with refused("INVALID", "read-only"):
                call("w", value)
        with refused("INVALID", "read-only"):
            local.pushpull(["w"], [value], out=[[floats(0, 0), value]])
    assert pulled(local, "w").tolist() == [1, 2]


@pytest.mark.parametrize("version", [None, (1, 3)])
def test_offsets_and_bfloat16_come_through_dlpack(local, version):
    bits = np.zeros(4, np.uint16)
    array = Handmade(bits.ctypes.data, (2,), version=version, code=4, bits=16, byte_offset=2)
    local.broadcast("w", floats(1.5, -2), out=array)
    with starkv.Tensor(array) as tensor:
        assert (tensor.shape, tensor.dtype, tensor.array) == ((2,), "bfloat16", array)
    assert (bits.astype(np.uint32) << 16).view(np.float32).tolist() == [0, 1.5, -2, 0]


def test_strides_of_axes_without_a_second_element_do_not_count(local):
    column = np.arange(6, dtype=np.float32).reshape(1, 6).T
    local.init(["column", "empty"], [Exporting(column), Exporting(column[:0:2])])
    assert np.array_equal(pulled(local, "column"), column)


def test_the_same_view_again_waits_for_nothing(local):
    gate = Gate(local)
    flat = floats(1, 2, 3, 4)
    local.init("other", floats(0, 0))
    tensor = starkv.Tensor(flat[:2])
    local.pushpull(gate.key, floats(5, 6), out=flat[:2])
    for view in (flat[:2], Exporting(flat[:2]), tensor, flat[2:]):
        local.push("other", view)
    assert not tensor.is_readable() and not tensor.is_writable()
    gate.open()
    tensor.wait_read()
    assert tensor.is_readable() and flat.tolist() == [5, 6, 3, 4]


@each_form
@pytest.mark.parametrize(
    "view",
    [lambda a: a, lambda a: a[2:], lambda a: a[1:3].reshape(2, 1), lambda a: a[1:3].view(np.int32)],
)
def test_another_view_comes_after_the_first(local, form, view):
    gate = Gate(local)
    flat = floats(0, 0, 0, 0)
    first = form(flat[1:3])
    local.pushpull(gate.key, floats(5, 6), out=first)
    gate.open_soon()
    local.init("copy", view(flat))
    local.pushpull(gate.key, first)
    assert np.array_equal(pulled(local, "copy"), view(floats(0, 5, 6, 0)))
    local.wait(flat)
    assert flat.tolist() == [0, 10, 12, 0]


def test_random_views_act_as_if_every_call_had_ended(local):
    random = np.random.default_rng(7)
    flat, model = np.arange(12), np.arange(12)
    stored = {length: np.zeros(length, np.int64) for length in (1, 2, 5)}
    local.init(list(stored), [value.copy() for value in stored.values()])
    local.set_updater(add)
    lasting = {}
    for _ in range(1500):
        length = int(random.choice(list(stored)))
        start = random.integers(13 - length)
        part = slice(start, start + length)
        view = FORMS[random.integers(4)](flat[part])
        if random.random() < 0.3:
            view = lasting.get((start, length)) or starkv.Tensor(flat[part])
            lasting[start, length] = view
        action = random.integers(4)
        if action == 0:
            local.push(length, view)
            stored[length] += model[part]
        elif action in (1, 2):
            local.pull(length, out=view)
            model[part] = stored[length]
        else:
            local.wait(view)
            assert np.array_equal(flat[part], model[part])
            flat[part] = model[part] = random.integers(100, size=length)
    local.wait(flat)
    assert np.array_equal(flat, model)


def test_views_that_overlap_within_a_call_are_refused(local):
    flat = floats(1, 2, 3)
    local.init(["a", "b"], [floats(0, 0)] * 2)
    for first in (flat[:2], starkv.Tensor(flat[:2])):
        with refused("INVALID", "overlaps another array of the same call"):
            local.push(["a", "b"], [first, flat[1:]])
    assert pulled(local, "a").tolist() == [0, 0]


def test_an_output_of_an_open_step_stays_as_it_is(local):
    flat, dropped = floats(0, 0, 0), floats(0, 0)
    alive = weakref.ref(dropped)
    tensor = starkv.Tensor(flat[:2])
    local.init("w", floats(0, 0))
    local.begin_step()
    local.pushpull("w", floats(1, 2), out=[tensor, dropped])
    del dropped
    local.wait()
    assert alive() is not None
    for call in (tensor.close, lambda: local.init("all", flat)):
        with refused("STATE", "step that is still open; commit"):
            call()
    local.commit_step()
    tensor.close()
    assert flat.tolist() == [1, 2, 0]


@pytest.fixture
def failing(local):
    """Pulls a failure into its argument, and lets the binding collect what it can."""
    local.init(["bad", "good"], [floats(0, 0), floats(1, 2)])
    local.set_updater(fail, key="bad")

    def mark(out):
        local.pushpull("bad", floats(1, 1), out=out)
        with refused("TASK", "not finite"):
            local.wait()
        local.clear_failure("bad")
        for _ in range(5):
            pulled(local, "good")

    return mark


@each_form
def test_a_mark_stays_with_the_memory(local, failing, form):
    out = floats(0, 0)
    failing(form(out))
    with refused("TASK", "not finite"):
        local.wait(out)
    local.wait(out)

    failing(form(out))
    with refused("TASK", "not finite"):
        local.init("half", out[1:])

    failing(form(out))
    local.pull("good", out=form(out))
    local.wait(out)

    failing(form(out))
    local.push("good", form(out))
    with refused("TASK", "input had failed"):
        local.wait()


def test_a_mark_goes_with_its_array(local, failing):
    for _ in range(10):
        out = floats(0, 0)
        local.wait(out)  # often at the last one's address
        alive = weakref.ref(out)
        failing(out[:])
        del out
        gc.collect(1)
        assert alive() is None


def test_closing_a_tensor_waits_and_lets_go(local):
    gate = Gate(local, then=fail)
    array = floats(0, 0)
    alive, tensor = weakref.ref(array), starkv.Tensor(array)
    del array
    local.pushpull(gate.key, tensor)
    gate.open_soon()
    with refused("TASK", "not finite"):
        tensor.close()
    tensor.close()
    tensor.close()
    assert alive() is None
    for call in (tensor.wait_read, lambda: local.push(gate.key, tensor)):
        with refused("STATE", "the tensor is closed"):
            call()


def test_closing_a_tensor_waits_for_a_view_that_has_taken_its_place(local):
    gate, array = Gate(local), floats(0, 0, 0)
    with starkv.Tensor(array):
        local.pushpull(gate.key, floats(1, 2), out=array[1:])
        gate.open_soon()
    assert array.tolist() == [0, 1, 2]


def test_objects_that_are_dropped_are_destroyed():
    closed = []

    @starkv.register("dropped")
    class Dropped(starkv.CustomStore):
        broadcast = pushpull = print

        def close(self):
            closed.append(True)

    starkv.create("dropped")
    starkv.unregister("dropped")
    lost = starkv.create()
    lost.init("w", floats(0))
    lost.set_updater(fail)
    lost.push("w", floats(1))
    del lost
    regions = starkv._runtime.current().registry.regions
    for _ in range(100):
        starkv.RowSparse((5, 1), [1], [[1]])
    assert len(regions) < 50
    eventually(lambda: starkv.create().close() or starkv._runtime.current().failure)
    assert closed
    with refused("TASK", "not finite"):
        starkv.wait_all()


def test_handles_cannot_be_copied(local):
    for handle in (local, starkv.Tensor(floats(1)), starkv.RowSparse((1,))):
        with pytest.raises(TypeError, match="cannot be copied"):
            copy.copy(handle)
