// What the timeline shows: one stretch of time for all runs, and the bars that are marked.

const SHORTEST_VIEW = 1;

const view = {
    panes: [],
    start: 0, // these two count from each run's origin
    end: 1,
    showsPath: false,
    showsCounters: false,
    isCompact: false,
    hovered: null, // these two are { run, bar }
    selected: null,
    brush: null, // the two times of a zoom that is being dragged out
    isDrawPending: false,

    get length() {
        return this.end - this.start;
    },

    get runs() {
        return this.panes.map((pane) => pane.run);
    },

    get whole() {
        const start = Math.min(...this.runs.map((run) => -run.origin));
        const end = Math.max(...this.runs.map((run) => run.summary.end - run.origin));
        return { start, end: Math.max(end, start + SHORTEST_VIEW) };
    },

    show(start, end) {
        const whole = this.whole;
        const length = clamp(end - start, SHORTEST_VIEW, whole.end - whole.start);
        this.start = clamp(start, whole.start, whole.end - length);
        this.end = this.start + length;
        this.redraw();
    },

    showTypical() {
        const [{ summary, origin }] = this.runs;
        const step = Math.max(
            ...this.runs.map((run) => run.summary.typical_end - run.summary.typical_start),
        );
        const start = summary.typical_start - origin;
        this.show(start - 0.06 * step, start + 1.3 * step);
    },

    showWhole() {
        this.show(this.whole.start, this.whole.end);
    },

    pan(time) {
        this.show(this.start + time, this.end + time);
    },

    // The time `fixed` keeps its place.
    zoom(factor, fixed = (this.start + this.end) / 2) {
        const scale = Math.max(1 / factor, SHORTEST_VIEW / this.length);
        this.show(fixed - (fixed - this.start) * scale, fixed + (this.end - fixed) * scale);
    },

    // By the length of the first run's step that is in view, so that step marks keep their place.
    panByStep(direction) {
        const [run] = this.runs;
        const lane = run.lanes.find(({ kind }) => kind === LANE.steps);
        if (!lane) return this.pan(direction * this.length);
        const { start, end } = run.bars;
        const next = firstAbove(start, this.start + run.origin, lane.first, lane.end);
        const step = clamp(direction > 0 ? next : next - 1, lane.first, lane.end - 1);
        this.pan(direction * (end[step] - start[step]));
    },

    select(selected) {
        this.selected = selected;
        byId("selection").replaceChildren(selected ? barDetails(selected.run, selected.bar) : "");
        this.redraw();
    },

    mark(run, bar) {
        this.panes.find((pane) => pane.run === run).revealLane(run.laneOfBar(bar));
        this.select({ run, bar });
    },

    // Selects a bar and brings it into view. The zoom changes only if the bar would not show.
    reveal(run, bar) {
        const [start, end] = [run.bars.start[bar] - run.origin, run.bars.end[bar] - run.origin];
        const length = clamp(this.length, 1.5 * (end - start), Math.max(400 * (end - start), 1000));
        if (length !== this.length || start < this.start || end > this.end)
            this.show((start + end - length) / 2, (start + end + length) / 2);
        this.mark(run, bar);
    },

    redraw() {
        if (!this.isDrawPending) requestAnimationFrame(() => this.draw());
        this.isDrawPending = true;
    },

    draw() {
        this.isDrawPending = false;
        this.panes.forEach((pane) => pane.draw());
        const resolution = this.length / 1000;
        byId("range").textContent =
            `${formatDuration(this.length)} from ${formatMoment(this.start, resolution)}`;
        Object.assign(byId("range").dataset, { start: this.start, end: this.end });
    },
};

function scrollToTimeline() {
    byId("timeline").scrollIntoView();
}

// A message is shown with the time that it was queued.
function jumpToBar(run, bar) {
    if (bar === NONE) return;
    const isMessage = run.laneOfBar(bar).track === TRACK.send;
    const start = isMessage ? run.events.ready[run.bars.item[bar]] : run.bars.start[bar];
    const margin = Math.max(run.bars.end[bar] - start, SHORTEST_VIEW) / 2;
    setQuery("");
    view.show(start - margin - run.origin, run.bars.end[bar] + margin - run.origin);
    view.mark(run, bar);
    view.panes.find((pane) => pane.run === run).scroller.focus({ preventScroll: true });
    scrollToTimeline();
}

function selectNeighbouringStall(run, direction) {
    const { selected } = view;
    const isOnStall = selected?.run === run && run.laneOfBar(selected.bar).kind === LANE.stalls;
    const stall = isOnStall
        ? run.bars.item[selected.bar] + direction
        : firstAbove(run.stalls.start, view.start + run.origin) - (direction < 0 ? 1 : 0);
    if (stall >= 0 && stall < run.stalls.length) view.reveal(run, run.barOfStall[stall]);
}
