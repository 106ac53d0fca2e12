"""Ctrl-C, threads and forks. On two ranks, also Ctrl-C in a wait for the other rank."""

import contextlib
import gc
import json
import os
import signal
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import Gate, add, eventually, floats, pulled, refused

import starkv


@contextlib.contextmanager
def alarm(seconds, handler=signal.default_int_handler, interval=0):
    before = signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, seconds, interval)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def main_thread_waits():
    frame = sys._current_frames()[threading.main_thread().ident]
    waits = (starkv._handle.Handle.wait.__code__, starkv._meetings._finish.__code__)
    return any(caller.f_code in waits for caller, _ in traceback.walk_stack(frame))


def interrupt(call):
    def send():
        eventually(main_thread_waits)
        os.kill(os.getpid(), signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=send).start()
    with pytest.raises(KeyboardInterrupt):
        call()
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize(
    "wait",
    [
        lambda kv, tensor: kv.wait(),
        lambda kv, tensor: kv.wait(tensor.array),
        lambda kv, tensor: starkv.wait_all(),
        lambda kv, tensor: tensor.wait_read(),
        lambda kv, tensor: tensor.close(),
        lambda kv, tensor: starkv.Tensor(tensor.array[1:]),
        lambda kv, tensor: kv.barrier(),
        lambda kv, tensor: kv.close(),
    ],
)
def test_a_wait_answers_ctrl_c_and_can_be_made_again(local, wait):
    gate, out = Gate(local), floats(0, 0)
    tensor = starkv.Tensor(out)
    local.pushpull(gate.key, floats(1, 2), out=tensor)
    interrupt(lambda: wait(local, tensor))
    gate.open()
    wait(local, tensor)
    assert out.tolist() == [1, 2]


@pytest.mark.parametrize("name", ["create", "barrier", "leave", "save", "trace", "close"])
def test_a_call_that_meets_other_ranks_is_made_once(kv, folder, name):
    if kv.num_workers == 1:
        pytest.skip("needs two ranks")
    other = starkv.create("dist_sync")
    call = {
        "create": lambda: starkv.create("dist_async"),
        "save": lambda: other.save(folder / "saved"),
        "trace": lambda: starkv.trace.start(folder / "trace"),
    }.get(name) or getattr(other, name)
    if kv.rank == 0:
        interrupt(call)
        (folder / "interrupted").touch()
    eventually((folder / "interrupted").exists)
    result = call()
    if name in ("create", "trace"):
        result.close() if result else starkv.trace.stop()
    other.close()


def test_a_wait_releases_the_gil(local, monkeypatch):
    monkeypatch.setattr(starkv._handle, "WAIT_SECONDS", 20)
    gate = Gate(local)
    local.push(gate.key, floats(1, 2))
    threading.Thread(target=lambda: (eventually(main_thread_waits), gate.open_soon())).start()
    began = time.monotonic()
    local.wait()
    assert time.monotonic() - began < 15


def test_the_failure_of_an_interrupted_call_is_not_lost(local, tmp_path):
    gate = Gate(local)
    local.push(gate.key, floats(1, 2))
    interrupt(lambda: local.save(tmp_path / "absent" / "saved"))
    gate.open()
    with pytest.raises(starkv.Error, match="absent"):
        local.barrier()


@pytest.mark.parametrize(
    "change",
    [
        lambda kv: kv.push("w", floats(2)),
        lambda kv: kv.push(["w"], [floats(2)]),
        lambda kv: kv.pushpull("w", floats(2)),
    ],
)
def test_a_save_after_a_change_is_not_the_interrupted_one(local, tmp_path, change):
    local.init("w", floats(1))
    gate, path = Gate(local), tmp_path / "saved"
    local.push(gate.key, floats(1, 2))
    interrupt(lambda: local.save(path))
    gate.open()
    eventually(path.exists)
    change(local)
    local.save(path)
    local.overwrite("w", floats(0))
    local.load(path)
    assert pulled(local, "w").tolist() == [2]


def test_ctrl_c_at_any_moment_leaves_the_memory_usable(local):
    random = np.random.default_rng(3)
    flat = np.zeros(8, np.float32)
    local.init([2, 3], [floats(0, 0), floats(0, 0, 0)])
    for _ in range(300):
        with contextlib.suppress(KeyboardInterrupt), alarm(random.uniform(1e-5, 1e-3)):
            for start in range(40):
                local.push(2, flat[start % 6 :][:2])
                local.pull(3, out=flat[start % 5 :][:3])
                local.wait(flat[:1])
    local.broadcast("all", np.ones(8, np.float32), out=flat)
    local.wait(flat)
    assert flat.tolist() == [1] * 8


def test_a_signal_handler_cannot_close_what_it_has_interrupted(local):
    gate = Gate(local)
    local.push(gate.key, floats(1, 2))

    def close_inside_a_call(*_):
        if starkv._handle.claims:
            local.close()

    with refused("STATE", "signal handler"), alarm(0.02, close_inside_a_call, interval=0.02):
        local.wait()
    gate.open()


@pytest.mark.parametrize("schedule", ["serial", "priority"])
def test_a_long_wait_is_one_stall_in_a_trace(local, tmp_path, schedule):
    if starkv.num_workers() > 1:
        pytest.skip("needs one rank")
    starkv.set_schedule(schedule)
    local.init("w", floats(0))
    local.set_updater(lambda *_: (eventually(main_thread_waits), time.sleep(0.18)))
    local.wait()
    with starkv.trace.record(tmp_path / "trace"), starkv.trace.span("mine"):
        value = floats(1)
        local.pushpull("w", value)
        local.wait(value)
        local.wait()
    events = json.loads((tmp_path / "trace").read_text())["traceEvents"]
    (wait,) = [event for event in events if event["name"] == "skv_wait_write_for"]
    (span,) = [event for event in events if event["name"] == "mine"]
    (cause, *_) = [e for e in events if e.get("args", {}).get("id") == wait["args"]["after"]]
    assert wait["dur"] > 150e3 and wait["tid"] == span["tid"] and cause["args"]["key"] == "w"


def test_threads_share_a_store_and_overlapping_memory(kv):
    ones = np.ones(16, np.float32)
    shared = starkv.Tensor(ones[4:8])
    kv.set_updater(add)

    def work(key):
        total = np.zeros(4, np.float32)
        kv.init(key, total)
        for step in range(150):
            start = (key + step) % 12
            view = shared if step % 3 == 0 else ones[start : start + 4]
            kv.accumulate(key, starkv.RowSparse((4,), [0], [1]) if step % 50 == 0 else view)
        kv.pushpull(key, starkv.NO_GRADIENT, out=total)
        kv.wait(total)
        return total.tolist()

    with ThreadPoolExecutor(4) as pool:
        totals = list(pool.map(work, range(4)))
    assert totals == [[kv.num_workers * x for x in (150, 147, 147, 147)]] * 4


def test_closing_a_store_that_another_thread_uses():
    def work(store):
        with refused("STATE", "the store is closed"):
            while True:
                pulled(store, "w")

    with ThreadPoolExecutor(2) as pool:
        for _ in range(10):
            store = starkv.create()
            store.init("w", floats(1))
            workers = [pool.submit(work, store) for _ in range(2)]
            time.sleep(0.002)
            store.close()
            for worker in workers:
                worker.result()


def test_a_tensor_in_use_may_be_dropped_on_a_worker(local):
    out = floats(0, 0)
    tensors = [starkv.Tensor(out), starkv.RowSparse((2,))]
    gate = Gate(local, then=lambda *arguments: (tensors.clear(), add(*arguments)))
    local.pushpull(gate.key, floats(1, 2), out=tensors)
    gate.open()
    local.wait(out)
    assert out.tolist() == [1, 2] and not tensors


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_errors_and_harms_nothing(kv, local):
    gate, out, rank = Gate(local), floats(0, 0), starkv.rank()
    held = [starkv.Tensor(out), starkv.RowSparse((2,))]
    local.pushpull(gate.key, floats(1, 2), out=held)
    child = os.fork()
    if child == 0:
        status = 1
        try:
            calls = [kv.wait, kv.barrier, starkv.create, starkv.start, starkv.wait_all]
            calls += [held[0].wait_read, held[1].wait_read, held[1].is_readable]
            calls += [lambda: kv.push(0, out), lambda: kv.wait(out), lambda: starkv.Tensor(out)]
            for call in calls:
                with refused("STATE", "forked"):
                    call()
            assert starkv.rank() == rank
            for close in (held[0].close, held[1].close, kv.close, starkv.shutdown):
                close()
            held.clear()
            gc.collect()
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    gate.open()
    local.wait(out)
    assert out.tolist() == [1, 2]
