// Which lanes go in which row of a run's timeline.

const ROW_HEIGHT = { heading: 20, thread: 22, minor: 15, link: 20, counter: 20, compact: 13 };
const ROW_GAP = 2;
const RANK_GAP = 12;

function labelOfPlace({ track, index }) {
    if (track === TRACK.send) return index === NONE ? "link out" : `link to ${index}`;
    if (track === TRACK.service) return "service";
    return `${track === TRACK.caller ? "thread" : "worker"} ${index}`;
}

function heightOfPlace(lanes) {
    if (lanes[0].track === TRACK.send) return ROW_HEIGHT.link;
    return lanes.some(({ kind }) => kind === LANE.compute) ? ROW_HEIGHT.thread : ROW_HEIGHT.minor;
}

function groupLanes(lanes, nameOf) {
    const groups = new Map();
    for (const lane of lanes)
        (groups.get(nameOf(lane)) ?? groups.set(nameOf(lane), []).get(nameOf(lane))).push(lane);
    return groups;
}

// Where a single thread computes, its stalls fill its gaps. Otherwise they have a row of their own.
function placeStalls(rows, stalls) {
    const computing = rows.filter((row) => row.lanes.some(({ kind }) => kind === LANE.compute));
    if (computing.length === 1) computing[0].lanes.push(...stalls);
    else if (stalls.length > 0)
        rows.unshift({ label: "stalled", height: ROW_HEIGHT.link, lanes: stalls });
}

function rowsOfRank(run, rank, lanes, showsCounters) {
    const ofKind = (wanted) => lanes.filter(({ kind }) => kind === wanted);
    const places = groupLanes(
        lanes.filter(({ track }) => track !== TRACK.steps),
        (lane) => labelOfPlace(lane) + (lane.kind === LANE.outerSpans ? " spans" : ""),
    );
    const rows = [...places].map(([label, own]) => ({
        label,
        height: heightOfPlace(own),
        lanes: own,
    }));
    placeStalls(rows, ofKind(LANE.stalls));
    COUNTERS.forEach((kind, index) => {
        const samples = run.counters[rank * COUNTERS.length + index];
        if (showsCounters && samples.length > 0)
            rows.push({
                label: kind.name,
                height: ROW_HEIGHT.counter,
                lanes: [],
                counter: { kind, samples },
            });
    });
    return [{ isHeading: true, height: ROW_HEIGHT.heading, lanes: ofKind(LANE.steps) }, ...rows];
}

// A graph's caller only submits, so its workers stand for the rank.
function compactRow(lanes) {
    const computing = lanes.filter(({ kind }) => kind === LANE.compute);
    const workers = computing.filter(({ track }) => track === TRACK.worker);
    return {
        isHeading: true,
        isCompact: true,
        height: ROW_HEIGHT.compact,
        lanes: [
            ...(workers.length ? workers : computing).slice(0, 4),
            ...lanes.filter(({ kind }) => kind === LANE.stalls),
        ],
    };
}

class Layout {
    constructor(run, isOpen, showsCounters) {
        const lanesOfRank = groupLanes(run.lanes, (lane) => lane.rank);
        this.rows = [];
        this.ranks = [];
        this.rowOfLane = new Map();
        this.height = ROW_GAP;
        run.ranks.forEach((_, rank) => {
            const lanes = lanesOfRank.get(rank) ?? [];
            const rows = isOpen(rank)
                ? rowsOfRank(run, rank, lanes, showsCounters)
                : [compactRow(lanes)];
            const top = this.height;
            rows.forEach((row) => this.add(row, rank));
            this.ranks.push({
                top,
                bottom: this.height - ROW_GAP,
                steps: lanes.find(({ kind }) => kind === LANE.steps),
                mainRow:
                    rows.find((row) => row.lanes.some(({ kind }) => kind === LANE.compute)) ??
                    rows[0],
            });
            this.height += isOpen(rank) && rank < run.ranks.length - 1 ? RANK_GAP : 0;
        });
        this.bottoms = this.rows.map((row) => row.top + row.height + ROW_GAP / 2);
    }

    add(row, rank) {
        this.rows.push(Object.assign(row, { rank, top: this.height }));
        row.lanes.forEach((lane) => this.rowOfLane.set(lane, row));
        this.height += row.height + ROW_GAP;
    }

    rowsBetween(top, bottom) {
        return this.rows
            .slice(firstAbove(this.bottoms, top), firstAbove(this.bottoms, bottom) + 1)
            .filter((row) => row.top - ROW_GAP / 2 <= bottom);
    }

    // A lane that is not shown is taken to be in its rank's main row.
    rowNear(lane) {
        return this.rowOfLane.get(lane) ?? this.ranks[lane.rank].mainRow;
    }
}

// Small messages are a thin strip under the large ones.
function bandOf(row, lane) {
    const strip = 3;
    if (lane.kind === LANE.smallMessages && !row.isCompact)
        return { top: row.top + row.height - strip + 1, height: strip - 1 };
    const hasStrip = lane.kind === LANE.messages && row.lanes.at(-1)?.kind === LANE.smallMessages;
    return { top: row.top, height: row.height - (hasStrip ? strip : 0) };
}
