"""A made-up trace whose every time is known, and its report in the current folder.

Each rank computes a layer in LAYER, sends its gradient to the next rank in MESSAGE, and gets the
update back in as long. A link carries a step's requests and then its replies. Those go first layer
first under `priority`, and last layer first under `fifo`.
"""

import itertools
import json
import pathlib
import subprocess

LAYER = 10_000
MESSAGE = 15_000
UPDATE = 500
BYTES = 1_875_000  # 1 Gbit/s
KEYS = ["fc0", "fc1", "fc10", "out"]
HOSTILE_KEYS = ['</script>"\\', "<!--<script>&amp;]]>", "a\u2028\x01\x1b\n\uffff", "<b>😀" * 2000]

# With four keys under fifo, a step's stall lasts until the last of eight messages, of which the
# first began three layers before the step.
STALL = 8 * MESSAGE + UPDATE - 3 * LAYER
STEP = STALL + 8 * LAYER


def ring(schedule="fifo", keys=KEYS, ranks=2, steps=8, **options):
    """Writes a trace and returns its file's name."""
    path = pathlib.Path(f"{schedule}.json")
    events = Ring(keys, schedule, ranks, steps, **options).events
    path.write_text(json.dumps({"traceEvents": events}), encoding="utf-8")
    return path.name


def report(*arguments):
    """Writes page.html and picture.svg, and returns the runs of the JSON."""
    command = ["starkv", "report", *arguments, "-o", "page.html", "--svg", "picture.svg", "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)["runs"]


class Ring:
    def __init__(self, keys, schedule, ranks, steps, start=0, dropped=0):
        self.keys, self.schedule, self.ranks = keys, schedule, ranks
        self.ids = itertools.count(1)
        self.events = []
        self.tids = {}
        self.describe(0, "starkv_trace", format=1, library="test", ranks=ranks)
        for rank in range(ranks):
            self.describe(rank, "starkv_rank", host=f"host{rank}", workers=1, schedule=schedule,
                          dropped=dropped, complete_from=0, clock_error=0)
        self.now = start
        self.arrivals = {}  # for each layer: when its reply arrives, and each rank's receive
        for _ in range(steps):
            self.step()

    def describe(self, rank, name, tid=0, **args):
        self.events.append({"ph": "M", "pid": rank, "tid": tid, "name": name, "args": args})

    def tid(self, rank, kind, index):
        if (rank, kind, index) not in self.tids:
            self.tids[rank, kind, index] = tid = len(self.tids) + 1
            self.describe(rank, "starkv_track", tid, kind=kind, index=index, lane=0)
        return self.tids[rank, kind, index]

    def add(self, rank, track, category, name, start, end, **args):
        args = {field: value for field, value in args.items() if value is not None}
        args["id"] = next(self.ids)
        event = {"pid": rank, "cat": category, "name": name, "ts": start, "args": args}
        if track:
            event.update(ph="X", tid=self.tid(rank, track, args.get("peer", 0)), dur=end - start)
        else:
            event.update(ph="b", tid=0, id=args["id"])
            args["end"] = end
        self.events.append(event)
        return args["id"]

    def message(self, sender, receiver, kind, ready, start, after, about):
        end = start + MESSAGE
        send = self.add(sender, "send", "send", kind, start, end, kind=kind, ready=ready,
                        after=after, peer=receiver, bytes=BYTES, slice=0, **about)
        return self.add(receiver, "receive", "receive", kind, start, end, after=send, peer=sender,
                        bytes=BYTES)

    def compute(self, name):
        for rank in range(self.ranks):
            self.add(rank, "caller", "span", name, self.now, self.now + LAYER)
        self.now += LAYER

    def step(self):
        start, layers = self.now, range(len(self.keys))
        for layer in layers:
            arrival, ends = self.arrivals.get(layer, (0, [(None, None)] * self.ranks))
            end = max(self.now, arrival)
            for rank, (receive, operation) in enumerate(ends):
                self.add(rank, "caller", "wait", "skv_wait_read", self.now, end,
                         after=receive if end > self.now else None,
                         needs=operation and [operation])
            self.now = end
            self.compute(f"forward {layer}")
        pushed, requested, link_free = {}, {}, 0
        for layer in reversed(layers):
            self.compute(f"backward {layer}")
            pushed[layer] = self.now
            requested[layer] = max(self.now, link_free)
            link_free = requested[layer] + MESSAGE
        for turn, layer in enumerate(layers if self.schedule == "priority" else reversed(layers)):
            replied = link_free + UPDATE + turn * MESSAGE
            ends = [self.exchange(rank, layer, pushed[layer], requested[layer], replied)
                    for rank in range(self.ranks)]
            self.arrivals[layer] = (replied + MESSAGE, ends)
        for rank in range(self.ranks):
            self.add(rank, "steps", "step", "step", start, self.now, kind="mark")

    def exchange(self, rank, layer, pushed, requested, replied):
        owner, arrived = (rank + 1) % self.ranks, requested + MESSAGE
        about = {"store": "dist_sync#1", "key": self.keys[layer],
                 "priority": -layer if self.schedule == "priority" else 0}
        operation = self.add(rank, None, "operation", "skv_pushpull", pushed, replied + MESSAGE,
                             kind="push", thread=0, submitted=pushed, bytes=2 * BYTES,
                             out_bytes=2 * BYTES, slices=2, **about)
        arguments = self.events[-1]["args"]
        request = self.message(rank, owner, "push", pushed, requested, operation, about)
        update = self.add(owner, "worker", "job", "update", arrived, arrived + UPDATE,
                          kind="update", after=request, bytes=BYTES, slice=0, **about)
        reply = self.message(owner, rank, "reply", arrived + UPDATE, replied, update, about)
        arguments["ended_by"] = reply
        return reply, operation
