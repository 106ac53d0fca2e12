// Search by key. A query that is a key's whole name finds only that key; any other finds the keys,
// tasks and spans whose names contain it.

let matches = { count: 0 };

// Sets `matchesBefore`: for each bar, how many bars before it match. Returns how many do in all.
function markMatches(run, query) {
    run.matchesBefore = null;
    if (!query) return 0;
    const lowered = query.toLowerCase();
    const isExact = run.keys.label.some((label) => asQuery(label) === query);
    const contains = (text) => !isExact && text.toLowerCase().includes(lowered);
    const keyMatches = run.keys.label.map((label) => asQuery(label) === query || contains(label));
    const nameMatches = run.texts.map(contains);
    const before = (run.matchesBefore = new Int32Array(run.bars.length + 1));
    for (const lane of run.lanes) {
        const isNamed = lane.kind === LANE.compute || lane.kind === LANE.outerSpans;
        for (let bar = lane.first; bar < lane.end; bar++) {
            const key = run.keyOfBar(lane, bar);
            const item = run.bars.item[bar];
            const isMatch =
                key === NONE
                    ? isNamed && item !== NONE && nameMatches[run.events.name[item]]
                    : keyMatches[key];
            before[bar + 1] = before[bar] + (isMatch ? 1 : 0);
        }
    }
    return before.at(-1);
}

// A search field cannot hold line breaks.
function asQuery(label) {
    return label.replace(/[\r\n]/g, "");
}

function search() {
    const query = byId("search").value;
    matches = { count: view.runs.reduce((sum, run) => sum + markMatches(run, query), 0) };
    byId("matches").textContent =
        query && `${formatCount(matches.count)} match${matches.count === 1 ? "" : "es"}`;
    byId("previous-match").disabled = byId("next-match").disabled = matches.count === 0;
    view.redraw();
}

function matchesInOrder() {
    const found = [];
    for (const run of view.runs) {
        for (let bar = 0; bar < run.bars.length; bar++) {
            if (run.matchesBefore[bar + 1] > run.matchesBefore[bar])
                found.push({ run, bar, time: run.bars.start[bar] - run.origin });
        }
    }
    return found.sort((a, b) => a.time - b.time);
}

// Goes on from the selected match, or else begins at the left edge of the view.
function stepToMatch(direction) {
    if (matches.count === 0) return;
    const list = (matches.list ??= matchesInOrder());
    const current = list[matches.position];
    let position = matches.position + direction;
    if (!current || current.run !== view.selected?.run || current.bar !== view.selected.bar)
        position =
            Math.max(
                0,
                list.findIndex(({ time }) => time >= view.start),
            ) - (direction < 0 ? 1 : 0);
    matches.position = (position + list.length) % list.length;
    view.reveal(list[matches.position].run, list[matches.position].bar);
    byId("matches").textContent =
        `${formatCount(matches.position + 1)} of ${formatCount(list.length)}`;
}

function setQuery(query) {
    byId("search").value = query;
    search();
}

function findKey(label) {
    setQuery(asQuery(label));
    byId("search").focus({ preventScroll: true });
    scrollToTimeline();
}

function connectSearch([run]) {
    const suggested = run.keys.label.slice(0, MOST_TABLE_ROWS);
    byId("key-names").append(
        ...suggested.map((label) => html("option", { value: label.slice(0, 200) })),
    );
    byId("search").addEventListener("input", search);
    byId("search").addEventListener(
        "keydown",
        (event) => event.key === "Enter" && stepToMatch(event.shiftKey ? -1 : 1),
    );
    byId("previous-match").addEventListener("click", () => stepToMatch(-1));
    byId("next-match").addEventListener("click", () => stepToMatch(1));
    search();
}
