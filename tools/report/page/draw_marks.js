// What is drawn over the rows: the critical path, and a bar's outline with arrows from its causes.

const middleOf = (row) => row.top + row.height / 2;

function rowOfEvent(run, layout, event, rank) {
    const bar = event === NONE ? NONE : run.barShowing(event);
    return bar === NONE ? layout.ranks[rank]?.mainRow : layout.rowNear(run.laneOfBar(bar));
}

// With a rim, so that it shows on every colour.
function strokeWithRim(context, path, paint, width) {
    context.lineJoin = "round";
    for (const [layer, extra] of [
        ["card", 2.5],
        [paint, 0],
    ]) {
        context.strokeStyle = colourOf(layer);
        context.lineWidth = width + extra;
        context.stroke(path);
    }
}

// Of the segments that end within two pixels, only the first is drawn.
function drawCriticalPath(context, run, layout, scale) {
    const { start, end, rank, event, phase, is_compute: isCompute, length } = run.path;
    const joints = new Path2D();
    const stretches = new Map(["ink", ...PHASE_PAINTS].map((paint) => [paint, new Path2D()]));
    fillBox(context, "card", scale.left, 0, scale.right, layout.height, 0.4);
    for (let i = firstAbove(end, scale.start); i < length && start[i] < scale.end; ) {
        const row = rowOfEvent(run, layout, event[i], rank[i]);
        if (row) {
            const y = row.top + row.height - 3;
            const [left, right] = [scale.nearX(start[i]), scale.nearX(end[i])];
            const stretch = stretches.get(isCompute[i] ? "ink" : PHASE_PAINTS[phase[i]]);
            joints.lineTo(left, y);
            joints.lineTo(right, y);
            stretch.moveTo(left, y);
            stretch.lineTo(right, y);
        }
        i = firstAbove(end, Math.max(end[i], start[i] + 2 * scale.pixel), i + 1);
    }
    strokeWithRim(context, joints, "ink", 1.25);
    context.lineWidth = 4;
    for (const [paint, stretch] of stretches) {
        context.strokeStyle = colourOf(paint);
        context.stroke(stretch);
    }
}

function boxOfBar(run, layout, scale, bar) {
    const lane = run.laneOfBar(bar);
    const left = scale.nearX(run.bars.start[bar]);
    const right = Math.max(left + 1, scale.nearX(run.bars.end[bar]));
    return { bar, left, right, ...bandOf(layout.rowNear(lane), lane) };
}

// An operation has no bar, and stands as the moment at which it began.
function boxOfEvent(run, layout, scale, event) {
    const bar = run.barShowing(event);
    if (bar !== NONE) return boxOfBar(run, layout, scale, bar);
    const { top, height } = layout.ranks[run.events.rank[event]].mainRow;
    const left = scale.nearX(run.events.start[event]);
    return { bar, left, right: left, top, height };
}

function addArrow(path, fromX, fromY, toX, toY) {
    const angle = Math.atan2(toY - fromY, toX - fromX);
    if (Math.hypot(toX - fromX, toY - fromY) < 6) return;
    path.moveTo(fromX, fromY);
    path.lineTo(toX, toY);
    for (const side of [-0.45, 0.45]) {
        path.moveTo(toX - 7 * Math.cos(angle + side), toY - 7 * Math.sin(angle + side));
        path.lineTo(toX, toY);
    }
}

// The box of a bar, then those of its causes.
function chainOfBoxes(run, layout, scale, bar) {
    const event = run.eventOfBar(run.laneOfBar(bar), bar);
    const causes = event === NONE ? [] : run.causesOf(event);
    return [
        boxOfBar(run, layout, scale, bar),
        ...causes.map((cause) => boxOfEvent(run, layout, scale, cause)),
    ].filter((box, i, boxes) => box.bar === NONE || box.bar !== boxes[i - 1]?.bar);
}

// A cause ends a wait, and lets anything else start.
function drawCauses(context, run, layout, scale, bar) {
    const boxes = chainOfBoxes(run, layout, scale, bar);
    const isWait = [LANE.stalls, LANE.waits].includes(run.laneOfBar(bar).kind);
    const [outlines, arrows] = [new Path2D(), new Path2D()];
    boxes.forEach((box, i) => {
        const cause = boxes[i + 1];
        outlines.rect(box.left, box.top, box.right - box.left, box.height);
        if (cause)
            addArrow(
                arrows,
                cause.right,
                middleOf(cause),
                isWait && i === 0 ? box.right : box.left,
                middleOf(box),
            );
    });
    strokeWithRim(context, outlines, "ink", 1.5);
    strokeWithRim(context, arrows, "ink", 1.5);
}
