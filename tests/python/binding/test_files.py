"""Checkpoints, exports and traces, on any number of ranks."""

import json
import struct

import numpy as np
import pytest
from helpers import floats, pulled, refused

import starkv


@pytest.mark.parametrize("note", [b"", b"epoch\0 3", bytes(range(256)) * 1000], ids=len)
def test_training_resumes_from_a_checkpoint(kv, folder, note):
    gradient = floats(0.5 / kv.num_workers)
    kv.set_optimizer(starkv.SGD(0.1, momentum=0.9))
    kv.init("w", floats(1))
    kv.push("w", gradient)
    kv.save(folder / "saved" if kv.rank == 0 else None, note=note)
    with starkv.create("dist_sync") as again:
        assert again.load(str(folder / "saved")) == note
        again.push("w", gradient)
        assert pulled(again, "w") == pytest.approx(0.855)


def test_loading_a_part(kv, folder):
    kv.set_optimizer(starkv.Adam())
    kv.init(["a", "b"], [floats(1), floats(2)])
    kv.save(folder / "saved")
    with starkv.create("dist_sync") as other:
        other.set_optimizer(starkv.SGD())
        other.init(["b", "c"], [floats(0), floats(3)])
        with refused("MISMATCH", '"[ac]"'):
            other.load(folder / "saved")
        with pytest.raises(starkv.Error, match="absent"):
            other.load(folder / "absent")
        other.load(folder / "saved", weights_only=True, common_keys=True)
        assert (pulled(other, "b")[0], pulled(other, "c")[0]) == (2, 3)
        assert other.get_optimizer() == starkv.SGD()


def read_safetensors(path):
    data = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", data)[0]
    header = json.loads(data[8:start])
    header.pop("__metadata__", None)
    types = {"F16": "<f2", "F32": "<f4", "I64": "<i8"}
    return {
        name: np.frombuffer(data[start:][slice(*item["data_offsets"])], types[item["dtype"]])
        for name, item in header.items()
    }


def test_export(kv, folder):
    kv.init(["dense", "rows"], [floats(1, 2), starkv.RowSparse((3, 1), [2], [[5]])])
    kv.export_safetensors(folder / "all")
    kv.export_safetensors(folder / "one", keys=["rows"], dtype=np.float16, rows="all")
    everything, one = read_safetensors(folder / "all"), read_safetensors(folder / "one")
    assert {name: array.tolist() for name, array in everything.items()} == {
        "dense": [1, 2],
        "rows.ids": [2],
        "rows.rows": [5],
    }
    assert list(one) == ["rows"] and one["rows"].dtype == "float16"
    assert one["rows"].tolist() == [0, 0, 5]


def test_a_trace_has_the_callers_spans_and_steps(kv, folder):
    value = floats(1)
    kv.init("w", value)
    outside = starkv.trace.span("begun before")
    with starkv.trace.record(folder / "trace.json"):
        assert starkv.trace.is_on()
        outside.end()
        starkv.trace.span("never ended")
        for step in range(3):
            starkv.trace.step()
            with starkv.trace.span(f"forward {step}") as span:
                span.end()
            kv.pushpull("w", value)
            kv.wait(value)
    assert not starkv.trace.is_on()
    with refused("STATE", "no trace"):
        starkv.trace.stop()

    events = json.loads((folder / "trace.json").read_text())["traceEvents"]
    mine = [event for event in events if event.get("pid") == kv.rank]
    spans = [event for event in mine if event.get("cat") == "span"]
    waits = [event for event in mine if event["name"] == "skv_wait_write_for"]
    assert sorted(span["name"] for span in spans) == ["forward 0", "forward 1", "forward 2"]
    assert sum(event.get("cat") == "step" for event in mine) >= 2
    assert len(waits) == 3 and {wait["tid"] for wait in waits} == {spans[0]["tid"]}
