// The top of the page: the verdict, the headline figures, and the comparison of two runs.

const TOP_KEYS = 5;
const LEAST_LABELLED_SHARE = 0.13;

function describeRun(run) {
    const { path, steps, step_source: source } = run.summary;
    return [
        shorten(path.split("/").at(-1)),
        plural(run.ranks.length, "rank"),
        source === STEPS_NONE ? "no steps" : `${plural(steps, "step")} analysed`,
        run.schedule && `${shorten(run.schedule)} schedule`,
    ]
        .filter(Boolean)
        .join(" · ");
}

function headlineFigures(run, index) {
    const { step, total, compute, bound, step_source: source } = run.summary;
    const hasSteps = source !== STEPS_NONE;
    const shareOfStep = (time) =>
        total + compute > 0 &&
        `${formatShare(time / (total + compute))} of ${hasSteps ? "the mean" : "the trace"}`;
    return html(
        "dl.figures",
        figure(
            `step-${index}`,
            hasSteps ? "Step time" : "Whole trace",
            formatDuration(step),
            hasSteps && `mean: ${formatDuration(total + compute)}`,
        ),
        figure(
            `waiting-${index}`,
            "Waiting for communication",
            formatDuration(total),
            shareOfStep(total),
        ),
        figure(`compute-${index}`, "Computing", formatDuration(compute), shareOfStep(compute)),
        figure(
            `bound-${index}`,
            "Bound",
            formatDuration(bound),
            bound > 0 && "no schedule is faster",
        ),
    );
}

function barLength({ summary }) {
    return Math.max(summary.compute + summary.total, summary.bound || 0);
}

// Where a mean step goes, with the bound as a mark.
function stepBar(run, longest) {
    const { compute, bound } = run.summary;
    const parts = [
        { paint: "compute", label: "computing", time: compute },
        ...phaseParts(run, run.summary),
    ];
    for (const part of parts.filter(({ time }) => time > LEAST_LABELLED_SHARE * longest))
        part.content = html(`span.${textPaintOn(part.paint)}`, formatDuration(part.time));
    const bar = stackedBar(parts, longest);
    bar.classList.add("step");
    if (bound > 0) {
        const percent = (100 * bound) / longest;
        const style =
            percent < 25
                ? `left: ${percent}%; border-left: 2px solid`
                : `right: ${100 - percent}%; border-right: 2px solid`;
        bar.append(html("span.bound", { style }, "bound"));
    }
    return bar;
}

function stepLegend(run) {
    return html("div.legend", legendEntry("compute", "computing"), phaseLegend(run));
}

function costliestKeys(run) {
    const costs = rowsOf(run.tables.key_costs, TOP_KEYS).filter((cost) => cost.total > 0);
    return html(
        "div.stack.tight.top-keys",
        html("h3", "Keys that cost most", html("span.note.muted", " · stall per step")),
        costs.length === 0
            ? html("p.muted", "No key held up a step.")
            : table(
                  [
                      ["", (cost) => keyButton(run, cost.key), "text"],
                      ["", (cost) => stackedBar(phaseParts(run, cost), costs[0].total), "wider"],
                      ["", (cost) => formatDuration(cost.total)],
                  ],
                  costs,
              ),
    );
}

// The first sentence, and the others in smaller type.
function emphasised(headline) {
    const end = headline.indexOf(". ") + 1;
    return end === 0 ? headline : [headline.slice(0, end), html("span.rest", headline.slice(end))];
}

function withShortKeys(run, sentence) {
    return run.keys.label
        .filter((label) => label.length > LONGEST_NAME && sentence.includes(label))
        .reduce((text, label) => text.replaceAll(label, () => shorten(label)), sentence);
}

function answerPanel(run, index) {
    const [verdict, ...others] = rowsOf(run.tables.verdicts).map(({ headline, advice }) => ({
        headline: withShortKeys(run, headline),
        advice: withShortKeys(run, advice),
    }));
    return html(
        "div.panel.answer",
        html(
            "div.stack.tight",
            html("p.note.muted", describeRun(run)),
            html(
                run.isCompared ? "h3.verdict" : "h1",
                { id: `verdict-${index}` },
                emphasised(verdict.headline),
            ),
            html("p.muted", verdict.advice),
            others.map((other) =>
                html(
                    "div.also",
                    html("h3.verdict", emphasised(`Also: ${other.headline}`)),
                    html("p.muted", other.advice),
                ),
            ),
            run.tables.warnings.value.map((text) =>
                html("p.warning", { role: "note" }, `⚠ ${withShortKeys(run, text)}`),
            ),
        ),
        html(
            "div.stack",
            headlineFigures(run, index),
            !run.isCompared &&
                barLength(run) > 0 && [stepBar(run, barLength(run)), stepLegend(run)],
        ),
        costliestKeys(run),
    );
}

function comparisonHeadline(runs) {
    const [fast, slow] = [...runs].sort((a, b) => a.summary.step - b.summary.step);
    const saved = slow.summary.step - fast.summary.step;
    if (!(saved > 0.01 * slow.summary.step))
        return "The two runs take about the same time per step.";
    return (
        `A step with ${shorten(fast.name)} is ${formatShare(saved / slow.summary.step)} shorter ` +
        `than with ${shorten(slow.name)}: ${formatDuration(fast.summary.step)} against ` +
        `${formatDuration(slow.summary.step)}.`
    );
}

function comparisonPanel(runs) {
    const longest = Math.max(...runs.map(barLength));
    return html(
        "div.panel.stack",
        { id: "comparison" },
        html("h1", comparisonHeadline(runs)),
        html(
            "div.comparison",
            runs.map((run) => [
                html("b.clip", run.name),
                stepBar(run, longest),
                html("b", formatDuration(run.summary.step)),
            ]),
        ),
        stepLegend(runs[0]),
    );
}

function showAnswer(runs) {
    const panels = runs.map(answerPanel);
    byId("answer").append(
        runs.length === 1
            ? panels[0]
            : html("div.stack", comparisonPanel(runs), html("div.columns", panels)),
    );
}
