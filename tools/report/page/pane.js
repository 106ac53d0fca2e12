// One run's timeline. Its canvas is only as high as what is in view, and stays put as the rows scroll.

const AXIS_HEIGHT = 32;
const HIT_DISTANCE = 3;

class Pane {
    constructor(run) {
        this.run = run;
        this.toggledRanks = new Set();
        this.overview = new Overview(run);
        this.axis = html("canvas.axis", { "aria-hidden": true });
        this.canvas = html("canvas");
        this.content = html("div", this.canvas);
        this.scroller = html(
            "div.rows",
            {
                tabindex: 0,
                role: "application",
                "aria-label": `Timeline of ${shorten(run.name)}`,
                "aria-describedby": "controls",
                scroll: () => view.redraw(),
            },
            this.content,
        );
        this.element = html(
            "div.pane",
            run.isCompared && html("h3.clip", run.name),
            this.overview.canvas,
            this.axis,
            this.scroller,
        );
        this.arrange();
        new ResizeObserver(() => view.redraw()).observe(this.scroller);
    }

    isOpen(rank) {
        return view.isCompact === this.toggledRanks.has(rank);
    }

    arrange() {
        this.layout = new Layout(this.run, (rank) => this.isOpen(rank), view.showsCounters);
        this.content.style.height = `${this.layout.height}px`;
        this.canvas.style.height = "0"; // lets the scroller shrink; draw() sets it again
        view.redraw();
    }

    toggleRank(rank) {
        if (!this.toggledRanks.delete(rank)) this.toggledRanks.add(rank);
        this.arrange();
    }

    revealLane(lane) {
        if (!this.layout.rowOfLane.has(lane) && !this.isOpen(lane.rank)) this.toggleRank(lane.rank);
        const { top, height } = this.layout.rowNear(lane);
        const { scrollTop, clientHeight } = this.scroller;
        if (top < scrollTop || top + height > scrollTop + clientHeight)
            this.scroller.scrollTop = top - clientHeight / 2;
    }

    get scale() {
        return new Scale(
            view.start + this.run.origin,
            view.end + this.run.origin,
            this.scroller.clientWidth,
        );
    }

    // Returns the row, the time and the bar under the pointer; the last is NONE if there is none.
    locate({ offsetX: x, offsetY }) {
        const y = offsetY + this.scroller.scrollTop;
        const [row] = this.layout.rowsBetween(y, y);
        const { scale } = this;
        const time = scale.time(x);
        const isOnLabel = x < scale.left;
        return {
            row,
            time,
            isOnLabel,
            bar: row && !isOnLabel ? this.nearestBar(row, y, time, scale) : NONE,
        };
    }

    // Of equally near bars, the one drawn last.
    nearestBar(row, y, time, scale) {
        const { start, end } = this.run.bars;
        let [nearest, least] = [NONE, HIT_DISTANCE];
        for (const lane of row.lanes) {
            const band = bandOf(row, lane);
            const next = firstAbove(end, time, lane.first, lane.end);
            for (const bar of [next - 1, next].filter(
                (near) => near >= lane.first && near < lane.end,
            )) {
                const distance =
                    Math.max(start[bar] - time, time - end[bar], 0) / scale.pixel +
                    Math.max(band.top - y, y - band.top - band.height, 0);
                if (distance <= least) [nearest, least] = [bar, distance];
            }
        }
        return nearest;
    }

    // In the window: how far a bar and its causes reach.
    extentOf(bar) {
        const boxes = chainOfBoxes(this.run, this.layout, this.scale, bar);
        const { left } = this.canvas.getBoundingClientRect();
        return {
            left: left + Math.min(...boxes.map((box) => box.left)),
            right: left + Math.max(...boxes.map((box) => box.right)),
        };
    }

    draw() {
        const { run, layout, scale } = this;
        const { clientWidth: width, clientHeight: height, scrollTop } = this.scroller;
        for (const canvas of [this.overview.canvas, this.axis]) canvas.style.width = `${width}px`;
        this.overview.draw(width);
        drawAxis(beginDrawing(this.axis, width, AXIS_HEIGHT), scale, run.origin, AXIS_HEIGHT);

        this.canvas.style.height = `${height}px`;
        const context = beginDrawing(this.canvas, width, height);
        context.translate(0, -Math.round(scrollTop));
        drawRows(context, run, layout, layout.rowsBetween(scrollTop, scrollTop + height), scale);
        scale.clip(context, 0, layout.height);
        if (view.showsPath) drawCriticalPath(context, run, layout, scale);
        for (const mark of [view.selected, view.hovered].filter((marked) => marked?.run === run))
            drawCauses(context, run, layout, scale, mark.bar);
        if (view.brush) {
            const [from, to] = view.brush.map((time) => scale.x(time + run.origin));
            fillBox(context, "accent", from, 0, to - from, layout.height, 0.2);
        }
    }
}
