"""Stores written in Python, on any number of ranks."""

import os
import pathlib
import subprocess
import threading
import warnings

import numpy as np
import pytest
from helpers import floats, pulled, refused

import starkv


class Doubling(starkv.CustomStore):
    def broadcast(self, request):
        request.output[:] = request.input

    def pushpull(self, request):
        request.output[:] = 2 * request.input


@pytest.fixture
def register():
    """Gives a store of the class."""

    def create(cls):
        starkv.register("custom")(cls)
        return starkv.create("custom")

    yield create
    starkv.unregister("custom")


def test_one_class_under_several_names():
    made, closed = [], []

    @starkv.register("first", "Second")
    class Named(Doubling):
        def __init__(self, setup):
            super().__init__(setup)
            made.append(setup.name)
            setup.rank, setup.num_workers = 1, 2

        def close(self):
            closed.append(self.setup.name)

    for name in ("FIRST", "second"):
        with starkv.create(name) as kv:
            assert (kv.type, kv.rank, kv.num_workers) == (name.lower(), 1, 2)
            values = [floats(1, 2), floats(10, 20)]
            kv.pushpull("w", values)
            kv.wait()
            assert [value.tolist() for value in values] == [[22, 44]] * 2
            assert not kv.is_capable("optimizer")
            with refused("UNSUPPORTED", name.lower()):
                kv.pull("w", out=values[0])
        starkv.unregister(name)
    assert made == closed == ["first", "second"]


def test_a_name_that_is_taken_gives_a_warning():
    assert starkv.register(Doubling) is Doubling
    with pytest.warns(RuntimeWarning, match="Newer, in place of .*Doubling"):
        starkv.register("doubling")(type("Newer", (Doubling,), {}))
    with warnings.catch_warnings(), pytest.raises(RuntimeWarning):
        warnings.simplefilter("error")
        starkv.register(Doubling)
    starkv.unregister("doubling")


def test_bad_classes_are_refused():
    with refused("INVALID", "broadcast"):
        starkv.register("empty")(starkv.CustomStore)
    with refused("INVALID", "name"):
        starkv.register("no spaces")(Doubling)
    with pytest.raises(TypeError, match="CustomStore"):
        starkv.register(dict)


def test_an_exception_in_the_constructor_refuses_the_store(register):
    class Refusing(Doubling):
        def __init__(self, setup):
            raise OSError("100%s closed")

    with refused("TASK", "100%s closed") as caught:
        register(Refusing)
    assert isinstance(caught.value.__cause__, OSError)


def test_an_output_may_be_assigned_but_not_returned(register):
    class Halving(Doubling):
        def pushpull(self, request):
            if request.key == "returned":
                return request.input / 2
            request.output = request.input
            request.output /= 2

    with register(Halving) as kv:
        value = floats(2, 4)
        kv.pushpull("assigned", value)
        kv.wait(value)
        assert value.tolist() == [1, 2]
        kv.pushpull("returned", value)
        with refused("TASK", "must fill request.output"):
            kv.wait(value)


@pytest.mark.parametrize("way", ["raise", "thread", "poll"])
def test_requests_end_in_several_ways(register, way):
    seen = []

    def finish(request):
        request.output[:] = -request.input
        request.complete(KeyError("no such peer") if request.key == "bad" else None)

    class Deferring(Doubling):
        def pushpull(self, request):
            seen.append(request)
            request.defer()
            if way == "thread":
                threading.Thread(target=finish, args=(request,)).start()
            elif way == "poll":
                self.pending = request
            elif request.key == "bad":
                raise KeyError("no such peer")
            else:
                finish(request)

        def poll(self):
            if way == "poll":
                finish(self.pending)

    with register(Deferring) as kv:
        value = np.array([1, 2], np.float16)
        kv.pushpull(5, value, priority=7)
        kv.wait(value)
        assert value.tolist() == [-1, -2]
        kv.pushpull("bad", value)
        with refused("TASK", "no such peer") as caught:
            kv.wait(value)
        assert isinstance(caught.value.__cause__, KeyError)
    assert (seen[0].key, seen[0].priority, seen[0].input.dtype) == (5, 7, "float32")
    assert seen[0].output.tolist() == [-1, -2]
    for request in seen:
        with refused("STATE", "ended already"):
            request.complete()


def test_a_store_that_keeps_values(register, tmp_path):
    log = []

    class Keeping(starkv.CustomStore):
        optimizers = (starkv.SGD,)
        optimizer_flags = ("nesterov",)
        values = {}

        def broadcast(self, request):
            self.values[request.key] = request.output[:] = request.input

        def pushpull(self, request):
            log.append((request.optimizer, request.resets_state, request.discards_output))
            self.values[request.key] -= request.optimizer.lr * request.input
            self.pull(request)

        def pull(self, request):
            request.output[:] = self.values[request.key]

        def remove(self, request):
            del self.values[request.key]

        def barrier(self, request):
            log.append("barrier")

        def save(self, request):
            np.savez(request.path, **self.values)

        def load(self, request):
            self.values.update(np.load(request.path))

    optimizer = starkv.SGD(0.5, momentum=0.1, nesterov=True)
    with register(Keeping) as kv:
        with refused("UNSUPPORTED", "(?i)adam"):
            kv.set_optimizer(starkv.Adam())
        kv.set_optimizer(optimizer)
        kv.init(["w", "gone"], [floats(10), floats(0)])
        kv.delete("gone")
        kv.save(tmp_path / "saved.npz")
        kv.push("w", floats(2))
        assert pulled(kv, "w")[0] == 9
        kv.barrier()
        assert kv.load(tmp_path / "saved.npz") == b""
        assert pulled(kv, "w")[0] == 10
    assert log == [(optimizer, True, True), "barrier"] and list(Keeping.values) == ["w"]


@pytest.mark.parametrize("flag", ["distributed", "ordered"])
def test_a_store_of_all_ranks(flag):
    setups, parts = [], []

    class Spanning(Doubling):
        def __init__(self, setup):
            setups.append(setup)

        def broadcast(self, request):
            assert (request.input is None) == (starkv.rank() != request.root)
            parts.append((request.offset, len(request.output), request.elements))
            request.output[:] = request.offset + np.arange(len(request.output))

    setattr(Spanning, flag, True)
    starkv.register("spanning")(Spanning)
    with starkv.create("spanning", slice_bytes=8) as kv:
        value = floats(9, 9, 9, 9)
        kv.broadcast("w", value, root=kv.num_workers - 1)
        kv.barrier()
    starkv.unregister("spanning")
    assert value.tolist() == [0, 1, 2, 3]
    assert parts == ([(0, 2, 4), (2, 2, 4)] if flag == "ordered" else [(0, 4, 4)])
    assert (kv.rank, kv.num_workers) == (starkv.rank(), starkv.num_workers())
    assert (setups[0].mpi_comm is None) == (kv.num_workers == 1)


def test_a_plugin_in_c(tmp_path):
    source = pathlib.Path(__file__).parents[3]
    manual = (source / "docs/plugins.md").read_text()
    (tmp_path / "solo.c").write_text(manual.split("```c\n")[1].split("```")[0])
    library = os.environ["STARKV_LIBRARY"]
    command = ["cc", "-shared", "-fPIC", f"-I{source}/include", "-o", "solo.so", "solo.c", library]
    subprocess.run(command, cwd=tmp_path, check=True)
    starkv.load_plugin(tmp_path / "solo.so")
    with starkv.create("solo") as kv:
        out = floats(0)
        kv.pushpull("w", [floats(1), floats(2)], out=out)
    assert out[0] == 3
    with pytest.raises(starkv.Error, match="absent.so"):
        starkv.load_plugin(tmp_path / "absent.so")
