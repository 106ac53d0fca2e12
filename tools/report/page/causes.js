// The tables of keys, ranks, inversions, stalls and links.

function causePanel(id, run, title, explanation, content) {
    return html(
        `div.panel.stack.tight.${id}`,
        runHeading(run, title),
        html("p.note.muted", explanation),
        content || html("p", "There are none."),
    );
}

function keysPanel(run) {
    const all = run.tables.key_costs;
    const costs = rowsOf(all, MOST_TABLE_ROWS);
    return causePanel(
        "keys",
        run,
        "Keys",
        "Time per step that a rank stood still for each key.",
        costs.length > 0 && [
            table(
                [
                    ["Key", (cost) => keyButton(run, cost.key), "text"],
                    ["Priority", (cost) => cost.priority],
                    ["Sent", (cost) => formatBytes(cost.bytes)],
                    ["Stall", (cost) => formatDuration(cost.total)],
                    ["", (cost) => stackedBar(phaseParts(run, cost), costs[0].total), "wide"],
                ],
                costs,
                { total: all.length },
            ),
            html("div.legend", phaseLegend(run)),
        ],
    );
}

function ranksPanel(run) {
    const costs = rowsOf(run.tables.rank_costs)
        .map((cost, rank) => ({ ...cost, rank }))
        .filter(({ rank }) => run.ranks[rank].is_present)
        .sort((a, b) => b.total - a.total);
    return causePanel(
        "ranks",
        run,
        "Ranks",
        "Per step. “Caused” is the part of all ranks’ stalls that is this rank’s doing.",
        costs.length > 0 &&
            table(
                [
                    [
                        "Rank",
                        ({ rank }) =>
                            html(
                                "span.entry",
                                rank,
                                html("span.clip.muted", shorten(run.ranks[rank].host)),
                            ),
                        "text",
                    ],
                    ["Step", (cost) => formatDuration(cost.step)],
                    ["Computing", (cost) => formatDuration(cost.compute)],
                    ["Stalled", (cost) => formatDuration(cost.stalled)],
                    ["Caused", (cost) => formatDuration(cost.total)],
                    ["", (cost) => stackedBar(phaseParts(run, cost), costs[0].total), "wide"],
                ],
                costs,
            ),
    );
}

function inversionsPanel(run) {
    const all = run.tables.inversions;
    const withPriority = (key, priority) => [
        keyEntry(run, key),
        html("span.note.muted", ` priority ${priority}`),
    ];
    return causePanel(
        "inversions",
        run,
        "Priority inversions",
        "A key waited for the link behind one that was needed later.",
        all.length > 0 &&
            table(
                [
                    ["Waited", (row) => withPriority(row.victim, row.victim_priority), "text"],
                    ["Behind", (row) => withPriority(row.blocker, row.blocker_priority), "text"],
                    ["Times", (row) => formatCount(row.count)],
                    ["Delay per step", (row) => formatDuration(row.delay)],
                ],
                rowsOf(all, MOST_TABLE_ROWS),
                {
                    total: all.length,
                    jump: (row) => jumpToBar(run, run.barOfEvent[row.example] ?? NONE),
                },
            ),
    );
}

// The indices of as many of the largest values as a table shows, the largest first.
function largest(values) {
    const least = Float64Array.from(values).sort()[Math.max(0, values.length - MOST_TABLE_ROWS)];
    return Array.from(values.keys())
        .filter((index) => values[index] >= least)
        .sort((a, b) => values[b] - values[a])
        .slice(0, MOST_TABLE_ROWS);
}

function gauge(share) {
    return html("div.bar.gauge", html("i.no-key", { style: `width: ${100 * share}%` }));
}

function stepsPanel(run) {
    const { start, end, item } = run.bars;
    const bars = run.lanes
        .filter(({ kind }) => kind === LANE.steps)
        .flatMap((lane) => Array.from({ length: lane.count }, (_, i) => lane.first + i));
    const lengthOf = (bar) => end[bar] - start[bar];
    const slowest = largest(bars.map(lengthOf)).map((index) => bars[index]);
    return causePanel(
        "steps",
        run,
        "Slowest steps",
        "Without the warm-up and any pauses.",
        bars.length > 0 &&
            run.summary.step_source !== STEPS_NONE &&
            table(
                [
                    ["Step", (bar) => item[bar], "text"],
                    ["Rank", (bar) => run.laneOfBar(bar).rank],
                    ["Length", (bar) => formatDuration(lengthOf(bar))],
                    ["", (bar) => gauge(lengthOf(bar) / lengthOf(slowest[0])), "wide"],
                ],
                slowest,
                { total: bars.length, jump: (bar) => jumpToBar(run, bar) },
            ),
    );
}

function stallsPanel(run) {
    const { start, end } = run.stalls;
    const stalls = largest(end.map((time, stall) => time - start[stall])).map((index) => ({
        ...rowAt(run.stalls, index),
        index,
    }));
    return causePanel(
        "stalls",
        run,
        "Longest stalls",
        "Of the whole trace, with its warm-up.",
        stalls.length > 0 &&
            table(
                [
                    ["Key", (stall) => keyEntry(run, stall.key), "text"],
                    ["Rank", (stall) => stall.rank],
                    ["Length", (stall) => formatDuration(stall.end - stall.start)],
                    [
                        "Mostly",
                        ({ phase }) => legendEntry(PHASE_PAINTS[phase], run.phases[phase]),
                        "text",
                    ],
                    ["At rank", (stall) => (stall.blamed_rank === NONE ? "" : stall.blamed_rank)],
                ],
                stalls,
                {
                    total: run.stalls.length,
                    jump: ({ index }) => jumpToBar(run, run.barOfStall[index]),
                },
            ),
    );
}

function describeRate({ mbit, least_mbit: least }) {
    return !Number.isFinite(mbit) && least > 0 ? `at least ${formatRate(least)}` : formatRate(mbit);
}

function linksPanel(run) {
    const all = run.tables.links;
    return causePanel(
        "links",
        run,
        "Links",
        "The busiest first. The rate is that of the payload while a link was busy.",
        all.length > 0 &&
            table(
                [
                    ["Ranks", (link) => `${link.from} → ${link.to}`, "text"],
                    ["Per step", (link) => formatBytes(link.bytes)],
                    ["Rate", describeRate],
                    ["Busy", (link) => formatShare(link.busy_share)],
                    ["", (link) => gauge(link.busy_share), "wide"],
                ],
                largest(all.busy_share).map((link) => rowAt(all, link)),
                { total: all.length },
            ),
    );
}

function showCauses(runs) {
    const panels = [keysPanel, inversionsPanel, ranksPanel, linksPanel, stallsPanel, stepsPanel];
    document
        .querySelector("#causes .columns")
        .append(...panels.flatMap((panel) => runs.map(panel)));
}
