"""usage: check_format.py TRACE RANKS STEPS PAYLOAD-BYTES

Checks a whole trace against what viewers expect of Chrome's format and what docs/trace-format.md
promises. The last two are each rank's step marks, and the bytes of all pushes on the wire.
"""

import collections
import decimal
import json
import sys


def check_nesting(slices):
    tracks = collections.defaultdict(list)
    for event in slices:
        tracks[event["pid"], event["tid"]].append((event["ts"], -event["dur"]))
    for track, items in tracks.items():
        ends = []
        for start, minus_duration in sorted(items):
            while ends and ends[-1] <= start:
                ends.pop()
            assert not ends or start - minus_duration <= ends[-1], (track, start)
            ends.append(start - minus_duration)
    return set(tracks)


def check_flows(phases, work, slack):
    def ends(phase):
        return {flow["id"]: (flow["pid"], flow["tid"], flow["ts"]) for flow in phases[phase]}

    starts, finishes = ends("s"), ends("f")
    receives = [event for event in work.values() if event["cat"] == "receive"]
    assert len(receives) == len(starts) == len(finishes)
    for receive in receives:
        send = work[receive["args"]["after"]]
        flow = send["args"]["id"]
        assert starts[flow] == (send["pid"], send["tid"], send["ts"])
        assert finishes[flow] == (receive["pid"], receive["tid"], receive["ts"])
        assert (send["args"]["peer"], receive["args"]["peer"]) == (receive["pid"], send["pid"])
        assert send["args"]["bytes"] == receive["args"]["bytes"]
        assert -slack <= receive["ts"] - send["ts"] < 60_000_000, "the clocks are not aligned"


def check_causes(work, slack):
    for event in work.values():
        args = event["args"]
        end = args["end"] if event["ph"] == "b" else event["ts"] + event["dur"]
        ready = args.get("ready", event["ts"])
        assert 0 <= args.get("submitted", ready) <= ready <= event["ts"] < end, event
        if "after" in args:
            limit = end if event["cat"] == "wait" else ready
            assert work[args["after"]]["ts"] <= limit + slack, event
        assert all(work[need]["pid"] == event["pid"] for need in args.get("needs", []))


def main(path, ranks, steps, payload):
    with open(path, encoding="utf-8") as file:
        text = file.read()
    assert "\\\\" not in text, "Perfetto misreads this escape"
    events = json.loads(text, parse_float=decimal.Decimal)["traceEvents"]
    assert events[0]["name"] == "starkv_trace"
    assert (events[0]["args"]["format"], events[0]["args"]["ranks"]) == (1, ranks)
    phases = collections.defaultdict(list)
    for event in events:
        phases[event["ph"]].append(event)

    def metadata(name):
        return [event for event in phases["M"] if event["name"] == name]

    assert sorted(event["pid"] for event in metadata("starkv_rank")) == list(range(ranks))
    assert all(event["args"]["dropped"] == 0 for event in metadata("starkv_rank"))
    slack = 2 * max(event["args"]["clock_error"] for event in metadata("starkv_rank"))

    tracks = check_nesting(phases["X"])
    for name in "thread_name", "starkv_track":
        assert tracks == {(event["pid"], event["tid"]) for event in metadata(name)}
    work = {event["args"]["id"]: event for event in phases["X"] + phases["b"]}
    assert len(work) == len(phases["X"]) + len(phases["b"])
    assert {(event["id2"]["local"], event["ts"]) for event in phases["e"]} == {
        (event["id2"]["local"], event["args"]["end"]) for event in phases["b"]
    }
    check_flows(phases, work, slack)
    check_causes(work, slack)

    def of(category):
        return [event for event in work.values() if event["cat"] == category]

    marks = [step for step in of("step") if step["args"]["kind"] == "mark"]
    assert len(marks) == ranks * (steps - 1)
    pushes = [send["args"] for send in of("send") if send["args"]["kind"] in ("push", "hold")]
    assert sum(push["bytes"] for push in pushes) == payload

    counters = {event["name"] for event in phases["C"]}
    assert counters == {"ready queue"} | ({"send queue", "in flight"} if ranks > 1 else set())
    assert all(min(event["args"].values()) >= 0 for event in phases["C"])


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
