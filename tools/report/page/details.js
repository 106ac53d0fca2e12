// What the page says of one bar, in the tooltip and for the selection.

function detailsCard(paint, title, facts, ...rest) {
    return html(
        "div.details",
        html("h3", legendEntry(paint, title)),
        html(
            "dl",
            facts
                .filter(Boolean)
                .map(([name, value]) => [html("dt.muted", name), html("dd", value)]),
        ),
        rest,
    );
}

function timeFacts(start, end) {
    return [
        ["Start", formatMoment(start)],
        ["End", formatMoment(end)],
        ["Length", formatDuration(end - start)],
    ];
}

const keyFact = (run, key) => key !== NONE && ["Key", keyEntry(run, key)];

function describeEvent(run, event) {
    const { category, name, kind, key, rank, peer } = rowAt(run.events, event);
    if (category !== CATEGORY.send) return `${shorten(run.texts[name])} on rank ${rank}`;
    const subject = key === NONE ? "" : ` ${shorten(run.keys.label[key])}`;
    return `${shorten(run.texts[kind] || "message")}${subject} from rank ${rank} to ${peer}`;
}

function causesNote(run, event) {
    const causes =
        event === NONE
            ? []
            : run
                  .causesOf(event)
                  .filter((cause) => run.events.category[cause] !== CATEGORY.receive);
    return (
        causes.length > 0 &&
        html(
            "p.muted",
            `Waited for ${causes
                .slice(0, 4)
                .map((cause) => describeEvent(run, cause))
                .join(" ← ")}`,
        )
    );
}

function stallDetails(run, index) {
    const stall = rowAt(run.stalls, index);
    const parts = phaseParts(run, stall).filter(({ time }) => time > 0);
    return detailsCard(
        PHASE_PAINTS[stall.phase],
        `Rank ${stall.rank} stalled`,
        [
            keyFact(run, stall.key),
            [
                "Blame",
                run.phases[stall.phase] +
                    (stall.blamed_rank === NONE ? "" : `, at rank ${stall.blamed_rank}`),
            ],
            ...timeFacts(stall.start, stall.end),
            ...parts.map(({ paint, label, time }) => [
                legendEntry(paint, label),
                formatDuration(time),
            ]),
        ],
        causesNote(run, stall.waiter),
    );
}

function eventDetails(run, lane, bar) {
    const index = run.bars.item[bar];
    const event = rowAt(run.events, index);
    const isSend = event.category === CATEGORY.send;
    const isScheduled =
        isSend || event.category === CATEGORY.task || event.category === CATEGORY.job;
    return detailsCard(
        run.paintOfBar(lane, bar),
        describeEvent(run, index),
        [
            keyFact(run, event.key),
            event.slice !== NONE && ["Slice", event.slice],
            isScheduled && ["Priority", event.priority],
            event.bytes > 0 && ["Bytes", formatCount(event.bytes)],
            isScheduled && ["Ready", formatMoment(event.ready)],
            ...timeFacts(event.start, isSend ? run.bars.end[bar] : event.end),
            isScheduled && ["Queued for", formatDuration(event.start - event.ready)],
        ],
        causesNote(run, index),
    );
}

function barDetails(run, bar) {
    const lane = run.laneOfBar(bar);
    const { start, end, item } = rowAt(run.bars, bar);
    if (lane.kind === LANE.stalls) return stallDetails(run, item);
    if (lane.kind === LANE.steps) {
        const { host, clock_error: clockError } = run.ranks[lane.rank];
        return detailsCard("rule", `Step ${item} on rank ${lane.rank}`, [
            ["Host", shorten(host) || UNKNOWN],
            ...timeFacts(start, end),
            ["Clock error", `at most ${formatDuration(clockError)}`],
        ]);
    }
    if (item === NONE)
        return detailsCard(
            "compute",
            `The caller’s own code on rank ${lane.rank}`,
            timeFacts(start, end),
        );
    return eventDetails(run, lane, bar);
}

function counterDetails({ counter: { kind, samples }, rank }, time, width) {
    return detailsCard("no-key", `${kind.name} on rank ${rank}`, [
        ["At", formatMoment(time)],
        ["Value", kind.format(peakOf(samples, time, time + width))],
    ]);
}

// Beside the stretch from `left` to `right` if there is room, and else beside the pointer. No
// content hides it.
function showTooltip(content, pointer, { left = Infinity, right = -Infinity } = {}) {
    const tooltip = byId("tooltip");
    tooltip.hidden = !content;
    if (!content) return;
    tooltip.replaceChildren(content);
    const { offsetWidth: width, offsetHeight: height } = tooltip;
    const room = document.documentElement.clientWidth;
    const { clientX: x, clientY: y } = pointer;
    const places = [
        Math.min(left, x) - width - 20,
        Math.max(right, x) + 20,
        x + 20,
        x - width - 20,
    ];
    tooltip.style.left = `${places.find((place) => place >= 0 && place + width <= room) ?? 4}px`;
    tooltip.style.top = `${Math.max(4, y + 20 + height < innerHeight ? y + 20 : y - 20 - height)}px`;
}
