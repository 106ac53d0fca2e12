// Builds the page. All the scripts are joined into one module, in the order of local.mk.

async function readRun(element) {
    element.remove();
    return new Run(await unpack(element.textContent));
}

try {
    const runs = await Promise.all([...document.querySelectorAll("script.run")].map(readRun));
    if (runs.length > 1) prepareComparison(runs);
    document.title = `${runs.map((run) => shorten(run.name)).join(" and ")} · StarKV report`;
    document.querySelector("main").hidden = false;
    showAnswer(runs);
    showTimeline(runs);
    showCauses(runs);
    showWhatIf(runs);
    document
        .querySelector("footer")
        .append(
            ...runs.map(({ summary, events }) =>
                html(
                    "p",
                    `${summary.path}: ${plural(events.length, "event")}, recorded by StarKV ${summary.library}`,
                ),
            ),
        );
    byId("status").hidden = true;
} catch (error) {
    byId("status").textContent = `This report cannot be shown: ${error.message}`;
    throw error;
}
