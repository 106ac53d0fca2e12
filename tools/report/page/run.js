// One trace with its findings. The tables and enumerations are those of the C headers.

const NONE = -1;
const CATEGORY = { task: 0, job: 1, operation: 2, send: 3, receive: 4, wait: 5, span: 6, step: 7 };
const TRACK = { steps: 0, caller: 1, worker: 2, service: 3, send: 4 };
const LANE = {
    steps: 0,
    stalls: 1,
    outerSpans: 2,
    compute: 3,
    waits: 4,
    jobs: 5,
    messages: 6,
    smallMessages: 7,
};
const STEPS_NONE = 3;
const COUNTERS = [
    { name: "send queue", format: (count) => plural(count, "message") },
    { name: "in flight", format: formatBytes },
    { name: "ready queue", format: (count) => plural(count, "task") },
];
const LONGEST_CHAIN = 10;

// The first index in [low, high) whose value is above `limit`, else `high`. The values ascend.
function firstAbove(values, limit, low = 0, high = values.length) {
    while (low < high) {
        const middle = (low + high) >>> 1;
        if (values[middle] > limit) high = middle;
        else low = middle + 1;
    }
    return low;
}

class Run {
    constructor(tables) {
        this.tables = Object.fromEntries(
            Object.entries(tables).map(([name, [first]]) => [name, first]),
        );
        for (const name of ["events", "keys", "bars", "stalls", "path"])
            this[name] = this.tables[name];
        this.texts = this.tables.texts.value;
        this.phases = this.tables.phases.value;
        this.counters = tables.counters;
        this.summary = rowAt(this.tables.summary, 0);
        this.ranks = rowsOf(this.tables.ranks);
        this.lanes = rowsOf(this.tables.lanes);
        this.name = this.summary.path.split("/").at(-1);
        this.schedule = this.ranks[0]?.schedule ?? "";
        this.isCompared = false;
        this.origin = 0; // the time that is 0 on the timeline's axis
        this.indexBars();
    }

    indexBars() {
        const { start, end, item, length } = this.bars;
        this.busyBefore = new Float64Array(length + 1); // the length of all bars before each
        for (let bar = 0; bar < length; bar++)
            this.busyBefore[bar + 1] = this.busyBefore[bar] + end[bar] - start[bar];
        this.barOfEvent = new Int32Array(this.events.length).fill(NONE);
        this.barOfStall = new Int32Array(this.stalls.length);
        for (const lane of this.lanes) {
            lane.end = lane.first + lane.count;
            const barOf = lane.kind === LANE.stalls ? this.barOfStall : this.barOfEvent;
            for (let bar = lane.end - 1; bar >= lane.first && lane.kind !== LANE.steps; bar--) {
                if (item[bar] !== NONE) barOf[item[bar]] = bar;
            }
        }
    }

    laneOfBar(bar) {
        return this.lanes[firstAbove(this.tables.lanes.first, bar) - 1];
    }

    // A receive shares its send's bar.
    barShowing(event) {
        const shown =
            this.events.category[event] === CATEGORY.receive ? this.events.after[event] : event;
        return shown === NONE ? NONE : this.barOfEvent[shown];
    }

    keyOfBar(lane, bar) {
        const item = this.bars.item[bar];
        if (item === NONE || lane.kind === LANE.steps) return NONE;
        return (lane.kind === LANE.stalls ? this.stalls : this.events).key[item];
    }

    // As key_colour() in timeline.c.
    paintOfKey(key) {
        const spread = Math.max(1, KEY_PAINTS.length / this.keys.length);
        return key === NONE ? "no-key" : KEY_PAINTS[Math.floor(key * spread) % KEY_PAINTS.length];
    }

    paintOfBar(lane, bar) {
        switch (lane.kind) {
            case LANE.stalls:
                return PHASE_PAINTS[this.stalls.phase[this.bars.item[bar]]];
            case LANE.compute:
                return "compute";
            case LANE.outerSpans:
                return "rule";
            case LANE.steps:
            case LANE.waits:
                return "track";
            default:
                return this.paintOfKey(this.keyOfBar(lane, bar));
        }
    }

    labelOfBar(lane, bar) {
        const item = this.bars.item[bar];
        if (item === NONE) return "";
        if (lane.kind === LANE.steps)
            return `step ${item} · ${formatDuration(this.bars.end[bar] - this.bars.start[bar])}`;
        const key = this.keyOfBar(lane, bar);
        if (lane.kind === LANE.stalls)
            return (
                this.phases[this.stalls.phase[item]] +
                (key === NONE ? "" : ` · ${shorten(this.keys.label[key])}`)
            );
        return key === NONE ? this.texts[this.events.name[item]] : this.keys.label[key];
    }

    // What an event waited for, what that waited for, and so on, back to a computation.
    causesOf(event) {
        const { after, ended_by: endedBy, category } = this.events;
        const causes = [];
        let cause = after[event];
        if (category[cause] === CATEGORY.operation && endedBy[cause] !== NONE)
            cause = endedBy[cause];
        while (cause !== NONE && causes.length < LONGEST_CHAIN && !causes.includes(cause)) {
            causes.push(cause);
            cause = category[cause] === CATEGORY.task ? NONE : after[cause];
        }
        return causes;
    }

    // The event whose causes explain a bar, or NONE.
    eventOfBar(lane, bar) {
        const item = this.bars.item[bar];
        if (lane.kind === LANE.steps) return NONE;
        return lane.kind === LANE.stalls ? this.stalls.waiter[item] : item;
    }
}

// Two runs go by their schedules if those differ, and their typical steps begin together.
function prepareComparison(runs) {
    const [a, b] = runs;
    const hasOwnSchedules = a.schedule && b.schedule && a.schedule !== b.schedule;
    const hasOwnNames = a.name !== b.name;
    for (const run of runs) {
        run.isCompared = true;
        run.origin = run.summary.typical_start;
        if (hasOwnSchedules) run.name = run.schedule;
        else if (!hasOwnNames) run.name = run.summary.path;
    }
}
