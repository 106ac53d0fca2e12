// Sliders over the forecast's grid, with a chart along each of its two axes.

const CHART = { width: 316, height: 196, left: 52, right: 298, top: 12, bottom: 170 };
const MOST_HEADROOM = 3; // above the chosen point; slower links leave the chart
const USUAL_MBIT = 10000; // where the slider starts if the trace shows no rate
const LEAST_TICK_DISTANCE = 68;
const MOST_TRUSTED_ERROR = 0.15;

function chartGrid(longest, y) {
    const interval = roundInterval(longest / 5);
    const times = Array.from(
        { length: Math.floor(longest / interval) + 1 },
        (_, i) => i * interval,
    );
    return times.map((time) => [
        svg("path", { class: "rule", d: `M${CHART.left} ${y(time)}H${CHART.right}` }),
        svg(
            "text",
            { class: "muted", x: CHART.left - 6, y: y(time) + 4, "text-anchor": "end" },
            formatDuration(time, true),
        ),
    ]);
}

// The predictions along `axis`, on a logarithmic scale. `measured` is one more point, or null.
function forecastChart(title, predictions, axis, format, chosen, measured) {
    const [least, most] = [predictions[0][axis], predictions.at(-1)[axis]].map(Math.log);
    const share = (point) =>
        most > least ? (Math.log(point[axis]) - least) / (most - least) : 0.5;
    const marked = Math.max(chosen.step || 0, measured?.step ?? 0, 1);
    const longest =
        1.08 *
        clamp(
            Math.max(...predictions.map(({ step }) => step || 0)),
            marked,
            MOST_HEADROOM * marked,
        );
    const x = (point) => CHART.left + share(point) * (CHART.right - CHART.left);
    const y = (time) => CHART.bottom - (time / longest) * (CHART.bottom - CHART.top);
    const line = (field) =>
        predictions
            .filter((point) => Number.isFinite(point[field]))
            .map((point, i) => `${i ? "L" : "M"}${x(point)} ${y(point[field])}`)
            .join("");
    const dot = (point, style) =>
        point &&
        Number.isFinite(x(point) + y(point.step)) &&
        svg("circle", {
            class: style,
            cx: x(point),
            cy: y(point.step),
            r: style === "ink" ? 3.5 : 6,
        });
    let free = 0;
    const ticks = predictions.filter(
        (point) => x(point) >= free && (free = x(point) + LEAST_TICK_DISTANCE),
    );
    return html(
        "div",
        html("p.note", title),
        svg(
            "svg",
            {
                class: "chart",
                viewBox: `0 0 ${CHART.width + 14} ${CHART.height}`,
                role: "img",
                "aria-label": title,
            },
            chartGrid(longest, y),
            ticks.map((point) =>
                svg(
                    "text",
                    { class: "muted", x: x(point), y: CHART.bottom + 17, "text-anchor": "middle" },
                    format(point[axis]),
                ),
            ),
            svg("path", { class: "no-key", d: line("bound") }),
            svg("path", { class: "accent predicted", d: line("step") }),
            dot(chosen, "accent chosen"),
            dot(measured, "ink"),
        ),
    );
}

function slider(id, name, count, position, onInput) {
    const input = html("input", {
        id,
        type: "range",
        min: 0,
        max: count - 1,
        value: position,
        input: onInput,
    });
    const output = html("b");
    const show = (text) => input.setAttribute("aria-valuetext", (output.textContent = text));
    return { input, show, label: html("label.slider", name, output, input) };
}

function nearestIndex(values, wanted) {
    const distances = values.map((value) => Math.abs(value - wanted));
    return Math.max(0, distances.indexOf(Math.min(...distances)));
}

// Model against model, so that its error does not pass for a gain.
function describeChange(chosen, asRun) {
    const change = chosen.step / asRun.step - 1;
    if (Math.abs(change) < 0.01) return "as predicted for this run";
    const direction = change < 0 ? "shorter" : "longer";
    return `${formatShare(Math.abs(change))} ${direction} than for this run`;
}

function describeModel({ summary }, asRun) {
    const error = Math.abs(asRun.step / summary.step - 1);
    return [
        html(
            error > MOST_TRUSTED_ERROR ? "p.warning" : "p.note.muted",
            `As a check, the model gives ${formatDuration(asRun.step)} for this run, which took ` +
                `${formatDuration(summary.step)}: ${formatShare(error)} off.`,
        ),
        html(
            "p.note.muted",
            "Each rank’s work stays the same. Rates are nominal, and " +
                `${formatShare(summary.payload_share)} of one is payload. ${summary.assumed}`,
        ),
    ];
}

function forecastControls(run, index) {
    const grid = rowsOf(run.tables.grid);
    const rankCounts = [...new Set(grid.map((point) => point.ranks))];
    const rows = rankCounts.map((ranks) => grid.filter((point) => point.ranks === ranks));
    const asRun = rowAt(run.tables.as_run, 0);
    const asked = rowAt(run.tables.asked, 0);
    const first = asked.ranks > 0 ? asked : asRun;
    const measured = { ...asRun, step: run.summary.step };
    const rates = rows[0].map((point) => point.link_mbit);
    const rate = slider(
        `rate-${index}`,
        "Link rate",
        rates.length,
        nearestIndex(rates, first.link_mbit || USUAL_MBIT),
        update,
    );
    const ranks = slider(
        `ranks-${index}`,
        "Ranks",
        rows.length,
        nearestIndex(rankCounts, first.ranks),
        update,
    );
    const figures = html("dl.figures", { "aria-live": "polite" });
    const controls = html(
        "div.stack",
        rate.label,
        ranks.label,
        figures,
        describeModel(run, asRun),
    );
    const element = html("div.forecast", controls, html("div"), html("div"));

    function update() {
        const column = rate.input.valueAsNumber;
        const row = rows[ranks.input.valueAsNumber];
        const chosen = row[column];
        rate.show(formatRate(chosen.link_mbit));
        ranks.show(formatCount(chosen.ranks));
        figures.replaceChildren(
            figure(
                `predicted-${index}`,
                "Predicted step",
                `≈ ${formatDuration(chosen.step)}`,
                describeChange(chosen, asRun),
            ),
            figure(
                `predicted-bound-${index}`,
                "Predicted bound",
                `≈ ${formatDuration(chosen.bound)}`,
            ),
        );
        element.children[1].replaceWith(
            forecastChart(
                `Step by link rate, with ${plural(chosen.ranks, "rank")}`,
                row,
                "link_mbit",
                formatRate,
                chosen,
                chosen.ranks === asRun.ranks ? measured : null,
            ),
        );
        element.children[2].replaceWith(
            forecastChart(
                `Step by ranks, at ${formatRate(chosen.link_mbit)}`,
                rows.map((other) => other[column]),
                "ranks",
                formatCount,
                chosen,
                chosen.link_mbit === asRun.link_mbit ? measured : null,
            ),
        );
    }

    update();
    return [
        element,
        run.summary.uneven_owners && html("p.note.owners", run.summary.uneven_owners),
        html(
            "div.legend.last",
            legendEntry("accent.dashed", "predicted step"),
            legendEntry("no-key.line", "bound"),
            legendEntry("ink.dot", "measured"),
        ),
    ];
}

function showWhatIf(runs) {
    document
        .querySelector("#what-if .columns")
        .append(
            ...runs.map((run, index) =>
                html(
                    "div.panel.stack.tight",
                    run.isCompared && runHeading(run, "Prediction"),
                    run.summary.why_not || run.tables.grid.length === 0
                        ? html("p", run.summary.why_not || "This trace allows no prediction.")
                        : forecastControls(run, index),
                ),
            ),
        );
}
