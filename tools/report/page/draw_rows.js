// Draws a run's rows. The work follows the number of pixels, and not that of the bars.

const LEAST_OWN_WIDTH = 3; // a narrower bar is blended with its neighbours, column by column
const LEAST_PARTED_WIDTH = 12;
const LEAST_OPACITY = 0.125; // of a column, which is otherwise its busy share
const LONE_JOB_OPACITY = 0.5; // most jobs are far shorter than a column
const DIMMED = 0.2;

// What to write on a block, the fullest first: "forward 3" may become "f3", and "layer3" "3".
function labelChoices(lane, label, width) {
    const choices = [shorten(label, Math.max(12, Math.floor(width / 7)))];
    const [, number] = label.slice(-12).match(/\D(\d+)$/) ?? [];
    if (lane.kind === LANE.steps || lane.kind === LANE.stalls)
        return [label, label.split(" · ")[0]];
    if (number && label.length <= 24)
        choices.push(lane.kind === LANE.compute ? [...label][0] + number : number);
    return choices;
}

// Joins neighbouring stretches that look alike, and labels those that have room.
class BlockPainter {
    constructor(context, lane, band) {
        Object.assign(this, {
            context,
            lane,
            band,
            left: 0,
            right: 0,
            opacity: 0,
            paint: "",
            label: "",
        });
    }

    add(left, right, paint, opacity, label) {
        if (
            left !== this.right ||
            paint !== this.paint ||
            opacity !== this.opacity ||
            label !== this.label
        ) {
            this.flush();
            this.left = left;
            this.paint = paint;
            this.opacity = opacity;
            this.label = label;
        }
        this.right = right;
    }

    flush() {
        const { context, band, left, paint, opacity } = this;
        const width = this.right - left;
        if (width <= 0) return;
        fillBox(context, paint, left, band.top, width, band.height, opacity);
        if (width < 12 || band.height < 14 || opacity < 1 || !this.label) return;
        const label = labelChoices(this.lane, this.label, width).find(
            (choice) => context.measureText(choice).width + 4 <= width,
        );
        if (label)
            drawText(
                context,
                textPaintOn(paint),
                label,
                left + width / 2,
                band.top + band.height / 2,
                "center",
            );
    }
}

// The length of the bars before `bar`, and of its own part before `time`.
function busyUntil(run, lane, bar, time) {
    const own = bar < lane.end ? Math.max(0, time - run.bars.start[bar]) : 0;
    return run.busyBefore[bar] + own;
}

// One column takes its colour from the bar in the middle of its busy time, or from a match.
function addColumn(painter, run, lane, scale, x, first) {
    const next = firstAbove(run.bars.end, scale.time(x + 1), first, lane.end);
    const last =
        next < lane.end && run.bars.start[next] < scale.time(x + 1)
            ? next
            : Math.max(first, next - 1);
    const from = busyUntil(run, lane, first, scale.time(x));
    const to = busyUntil(run, lane, next, scale.time(x + 1));
    let bar = firstAbove(run.busyBefore, (from + to) / 2, first + 1, last + 1) - 1;
    const least = last - first < 3 && lane.kind === LANE.jobs ? LONE_JOB_OPACITY : LEAST_OPACITY;
    let opacity = clamp(Math.round((8 * (to - from)) / scale.pixel) / 8, least, 1);
    const matches = run.matchesBefore;
    if (matches && matches[last + 1] > matches[first]) {
        bar = firstAbove(matches, matches[first], first + 1, last + 1) - 1;
        opacity = Math.max(opacity, 0.75);
    } else if (matches) {
        opacity *= DIMMED;
    }
    const key = lane.kind === LANE.stalls ? NONE : run.keyOfBar(lane, bar);
    painter.add(
        x,
        x + 1,
        run.paintOfBar(lane, bar),
        opacity,
        key === NONE ? "" : run.keys.label[key],
    );
}

function drawLane(context, run, lane, scale, band) {
    const { start, end } = run.bars;
    const matches = lane.kind === LANE.steps ? null : run.matchesBefore;
    const painter = new BlockPainter(context, lane, band);
    for (let x = scale.left, bar = lane.first; ; ) {
        bar = firstAbove(end, scale.time(x), bar, lane.end);
        if (bar === lane.end || (x = Math.max(x, Math.floor(scale.x(start[bar])))) >= scale.right)
            break;
        const right = Math.min(Math.round(scale.x(end[bar])), scale.right + 1);
        if (right - x < LEAST_OWN_WIDTH) {
            addColumn(painter, run, lane, scale, x++, bar);
            continue;
        }
        const opacity = matches && matches[bar + 1] === matches[bar] ? DIMMED : 1;
        const gap = (end[bar] - start[bar]) / scale.pixel >= LEAST_PARTED_WIDTH ? 1 : 0;
        painter.add(x, right - gap, run.paintOfBar(lane, bar), opacity, run.labelOfBar(lane, bar));
        x = right;
    }
    painter.flush();
}

// A tree of maxima: the samples are its second half, and node i covers nodes 2i and 2i + 1.
function maximaOf(samples) {
    if (!samples.maxima) {
        samples.maxima = new Float32Array(2 * samples.length);
        samples.maxima.set(samples.value, samples.length);
        for (let node = samples.length - 1; node > 0; node--)
            samples.maxima[node] = Math.max(samples.maxima[2 * node], samples.maxima[2 * node + 1]);
    }
    return samples.maxima;
}

// The counter's highest value between two times.
function peakOf(samples, start, end) {
    const maxima = maximaOf(samples);
    let low = Math.max(0, firstAbove(samples.time, start) - 1) + samples.length;
    let high = firstAbove(samples.time, end) + samples.length;
    let peak = 0;
    for (; low < high; low >>= 1, high >>= 1) {
        if (low & 1) peak = Math.max(peak, maxima[low++]);
        if (high & 1) peak = Math.max(peak, maxima[--high]);
    }
    return peak;
}

function drawCounter(context, { counter: { kind, samples }, top, height }, scale) {
    const most = peakOf(samples, scale.start, scale.end);
    context.beginPath();
    context.moveTo(scale.left, top + height);
    for (let x = scale.left; x < scale.right && most > 0; x++)
        context.lineTo(
            x + 0.5,
            top + height * (1 - peakOf(samples, scale.time(x), scale.time(x + 1)) / most),
        );
    context.lineTo(scale.right, top + height);
    context.fillStyle = colourOf("compute");
    context.fill();
    const label = `up to ${kind.format(most)}`;
    const width = context.measureText(label).width + 8;
    fillBox(context, "track", scale.right - width, top + 3, width, height - 6, 0.8);
    drawText(context, "muted", label, scale.right - 4, top + height / 2, "right");
}

function drawStepMarks(context, run, { steps, top, bottom }, scale) {
    const { start, end } = run.bars;
    const first = firstAbove(end, scale.start, steps.first, steps.end);
    const last = firstAbove(start, scale.end, steps.first, steps.end);
    if (last - first > (scale.right - scale.left) / 40) return;
    for (let bar = first; bar < last; bar++) {
        for (const time of start[bar + 1] === end[bar] ? [start[bar]] : [start[bar], end[bar]]) {
            if (time >= scale.start)
                fillBox(context, "ink", Math.round(scale.x(time)) - 1, top, 1, bottom - top, 0.55);
        }
    }
}

function drawRowLabel(context, run, row, scale) {
    const middle = row.top + row.height / 2;
    if (!row.isHeading) {
        drawText(context, "muted", row.label, scale.left - 8, middle, "right");
        return;
    }
    context.save();
    context.font = `${row.isCompact ? "11px" : "600 12px"} ${FONT_FAMILY}`;
    drawText(context, "muted", row.isCompact ? "▸" : "▾", 0, middle);
    drawText(
        context,
        run.ranks[row.rank].is_present ? "ink" : "muted",
        `rank ${row.rank}`,
        13,
        middle,
    );
    context.restore();
}

function drawRows(context, run, layout, rows, scale) {
    for (const row of rows) {
        drawRowLabel(context, run, row, scale);
        if (!row.isHeading || row.isCompact)
            fillBox(context, "track", scale.left, row.top, scale.right - scale.left, row.height);
        for (const lane of row.lanes) drawLane(context, run, lane, scale, bandOf(row, lane));
        if (row.counter) drawCounter(context, row, scale);
    }
    for (const rank of new Set(rows.map((row) => layout.ranks[row.rank]))) {
        if (rank.steps) drawStepMarks(context, run, rank, scale);
    }
}

function drawAxis(context, scale, origin, height) {
    const [start, end] = [scale.start - origin, scale.end - origin];
    const unit = unitFor(Math.max(-start, end) / 2, TIME_UNITS);
    const widest = context.measureText(formatMoment(end, 10 * scale.pixel, unit)).width;
    const interval = roundInterval((widest + 30) * scale.pixel);
    for (let tick = Math.ceil(start / interval); tick * interval < end; tick++) {
        const x = Math.round(scale.x(tick * interval + origin));
        fillBox(context, "no-key", x - 1, height - 5, 1, 5);
        if (x + widest / 2 < scale.right)
            drawText(
                context,
                "muted",
                formatMoment(tick * interval, interval, unit),
                x,
                height - 13,
                "center",
            );
    }
    fillBox(context, "rule", scale.left, height - 1, scale.right - scale.left, 1);
}
