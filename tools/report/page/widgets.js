// The parts that the page is built from. Strings only ever become text nodes or attribute values.

const FIRST_TABLE_ROWS = 8;
const MOST_TABLE_ROWS = 200;

const byId = (id) => document.getElementById(id);

function fill(element, attributes, children) {
    for (const [name, value] of Object.entries(attributes)) {
        if (typeof value === "function") element.addEventListener(name, value);
        else element.setAttribute(name, value);
    }
    element.append(...children.flat(Infinity).filter((child) => child || child === 0));
    return element;
}

// `selector` is a tag and its classes, as in "p.note.muted". An object of attributes may come before
// the children; a function among them listens for the event of that name.
function html(selector, ...children) {
    const [tag, ...classes] = selector.split(".");
    const element = document.createElement(tag);
    const attributes = children[0]?.constructor === Object ? children.shift() : {};
    if (classes.length > 0) element.className = classes.join(" ");
    return fill(element, attributes, children);
}

function svg(tag, attributes, ...children) {
    return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function legendEntry(paint, text) {
    return html(
        "span.entry",
        html(`i.swatch.${paint}`),
        html("span.clip", { title: shorten(text, 1000) }, shorten(text, 200)),
    );
}

function keyEntry(run, key) {
    return legendEntry(run.paintOfKey(key), key === NONE ? "no key" : run.keys.label[key]);
}

function keyButton(run, key) {
    if (key === NONE) return keyEntry(run, key);
    return html("button.link", { click: () => findKey(run.keys.label[key]) }, keyEntry(run, key));
}

function phaseLegend(run) {
    return run.phases.map((label, phase) => legendEntry(`phase${phase}`, label));
}

// For a row that has a time for each phase.
function phaseParts(run, row) {
    return run.phases.map((label, phase) => ({
        paint: `phase${phase}`,
        label,
        time: row[`phase${phase}`],
    }));
}

// The bar's full width stands for `longest`.
function stackedBar(parts, longest) {
    const shown = parts.filter((part) => part.time > 0 && longest > 0);
    const describe = (part) => `${part.label}: ${formatDuration(part.time)}`;
    return html(
        "div.bar",
        { role: "img", "aria-label": shown.map(describe).join(", ") },
        shown.map((part) =>
            html(
                `i.${part.paint}`,
                { style: `width: ${(100 * part.time) / longest}%`, title: describe(part) },
                part.content,
            ),
        ),
    );
}

function figure(id, name, value, note) {
    return html(
        "div",
        html("dt.muted", name),
        html("dd", html("b", { id }, value), html("small.muted", note)),
    );
}

// Each column is [heading, cell of an item, class]. `jump`, if given, is what a click on a row does.
function table(columns, items, { total = items.length, jump } = {}) {
    const body = html("tbody");
    const more = html("button.link.action.note", { click: () => show(MOST_TABLE_ROWS) });
    const note = html("p.note.muted");

    function rowOf(item) {
        const cells = columns.map(([, cell, style = ""]) =>
            html("td", { class: style }, cell(item)),
        );
        if (!jump) return html("tr", cells);
        return html(
            "tr.jumps",
            { click: () => jump(item) },
            cells,
            html("td", html("button.link.action", "Show")),
        );
    }

    function show(count) {
        body.replaceChildren(...items.slice(0, count).map(rowOf));
        const available = Math.min(items.length, MOST_TABLE_ROWS);
        more.textContent = `Show ${formatCount(available - count)} more`;
        more.hidden = count >= available;
        note.textContent = `The first ${formatCount(available)} of ${formatCount(total)}.`;
        note.hidden = !more.hidden || total <= available;
    }

    show(FIRST_TABLE_ROWS);
    const headings = columns.map(([name, , style = ""]) => html("th", { class: style }, name));
    const head = columns.some(([name]) => name) && html("thead.muted", html("tr", headings));
    return html("div.scroll", html("table", head, body), more, note);
}

function runHeading(run, title) {
    return html("h3.clip", title, run.isCompared && html("span.muted", ` · ${run.name}`));
}
