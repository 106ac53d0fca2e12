#!/usr/bin/env python3
"""Makes a large trace for measuring `starkv report`, by repeating a small one.

usage: large_trace.py SMALL.json EVENTS >LARGE.json

EVENTS counts work only. Metadata, flows, counters and the ends of operations come on top.
"""

import json
import sys

TIMES = ("ts", "ready", "submitted", "end")
IDS = ("id", "after", "ended_by")


def shifted(fields, time, first_id):
    fields = dict(fields)
    for name, value in fields.items():
        if name in TIMES:
            fields[name] = round(value + time, 3)
        elif name in IDS:
            fields[name] = value + first_id
        elif name == "needs":
            fields[name] = [need + first_id for need in value]
        elif name == "args":
            fields[name] = shifted(value, time, first_id)
    return fields


def main():
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    with open(sys.argv[1], encoding="utf-8") as file:
        events = json.load(file)["traceEvents"]
    timed = [event for event in events if event["ph"] != "M"]
    ids = [event["args"]["id"] for event in timed if event["ph"] in "Xb"]
    period = max(event["ts"] + event.get("dur", 0) for event in timed)
    last_id = max(ids)
    encode = json.JSONEncoder(separators=(",", ":")).encode

    sys.stdout.write('{"traceEvents":[\n')
    sys.stdout.write(",\n".join(encode(event) for event in events if event["ph"] == "M"))
    for copy in range(-(-int(sys.argv[2]) // len(ids))):
        for event in timed:
            sys.stdout.write(",\n" + encode(shifted(event, copy * period, copy * last_id)))
    sys.stdout.write("\n]}\n")


if __name__ == "__main__":
    main()
