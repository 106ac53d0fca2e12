// The pointer, the wheel, the keyboard and the buttons of the timeline.

const ZOOM_STEP = 1.6;
const LEAST_DRAG = 4;
const MOST_OPEN_RANKS = 8;
const MOST_LEGEND_KEYS = 12;

function hover(pane, event) {
    const { row, time, bar, isOnLabel } = event ? pane.locate(event) : { bar: NONE };
    if (bar !== (view.hovered?.bar ?? NONE)) view.redraw();
    view.hovered = bar === NONE ? null : { run: pane.run, bar };
    pane.canvas.style.cursor = bar !== NONE || (isOnLabel && row?.isHeading) ? "pointer" : "grab";
    if (row?.counter && !isOnLabel) showTooltip(counterDetails(row, time, pane.scale.pixel), event);
    else if (view.hovered) showTooltip(barDetails(pane.run, bar), event, pane.extentOf(bar));
    else showTooltip(null);
}

function click(pane, event) {
    const { row, bar, isOnLabel } = pane.locate(event);
    if (isOnLabel && row?.isHeading) pane.toggleRank(row.rank);
    else view.select(bar === NONE ? null : { run: pane.run, bar });
}

function connectPointer(pane) {
    const timeAt = (event) => pane.scale.time(event.offsetX) - pane.run.origin;
    let drag = null;
    fill(
        pane.canvas,
        {
            pointerdown(event) {
                if (event.button !== 0) return;
                pane.canvas.setPointerCapture(event.pointerId);
                drag = {
                    x: event.clientX,
                    time: timeAt(event),
                    isBrush: event.shiftKey,
                    hasMoved: false,
                };
            },
            pointermove(event) {
                if (!drag || !(drag.hasMoved ||= Math.abs(event.clientX - drag.x) >= LEAST_DRAG))
                    return hover(pane, event);
                hover(pane, null);
                view.brush = drag.isBrush ? [drag.time, timeAt(event)] : null;
                view.pan(drag.isBrush ? 0 : drag.time - timeAt(event));
            },
            pointerup(event) {
                if (view.brush) view.show(Math.min(...view.brush), Math.max(...view.brush));
                else if (drag && !drag.hasMoved) click(pane, event);
            },
            lostpointercapture() {
                drag = view.brush = null;
                view.redraw();
            },
            pointerleave: () => hover(pane, null),
            dblclick: (event) =>
                pane.locate(event).isOnLabel || view.zoom(ZOOM_STEP ** 2, timeAt(event)),
            // The plain wheel is left to scroll the page. A touchpad's pinch comes with Ctrl.
            wheel(event) {
                const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
                const isSideways =
                    event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY);
                hover(pane, null);
                if (event.ctrlKey || event.metaKey)
                    view.zoom(Math.exp(-clamp(event.deltaY * unit, -40, 40) / 100), timeAt(event));
                else if (isSideways)
                    view.pan((event.deltaX || event.deltaY) * unit * pane.scale.pixel);
                else return;
                event.preventDefault();
            },
        },
        [],
    );
}

function connectKeyboard(pane) {
    const bindings = [
        [["arrowleft", "a"], () => view.pan(-view.length / 8)],
        [["arrowright", "d"], () => view.pan(view.length / 8)],
        [["+", "=", "w"], () => view.zoom(ZOOM_STEP)],
        [["-", "s"], () => view.zoom(1 / ZOOM_STEP)],
        [["["], () => view.panByStep(-1)],
        [["]"], () => view.panByStep(1)],
        [["0"], () => view.showTypical()],
        [["1"], () => view.showWhole()],
        [["n"], () => selectNeighbouringStall(pane.run, 1)],
        [["p"], () => selectNeighbouringStall(pane.run, -1)],
        [["/"], () => byId("search").focus()],
        [["escape"], () => view.select(null)],
    ];
    pane.scroller.addEventListener("keydown", (event) => {
        const binding = bindings.find(([keys]) => keys.includes(event.key.toLowerCase()));
        if (!binding || event.ctrlKey || event.metaKey || event.altKey) return;
        event.preventDefault();
        hover(pane, null);
        binding[1]();
    });
}

function connectToggle(id, property, alsoDo = () => {}) {
    byId(id).setAttribute("aria-pressed", view[property]);
    byId(id).addEventListener("click", () => {
        byId(id).setAttribute("aria-pressed", (view[property] = !view[property]));
        view.panes.forEach((pane) => {
            alsoDo(pane);
            pane.arrange();
        });
    });
}

function connectButtons() {
    const actions = {
        "previous-step": () => view.panByStep(-1),
        "next-step": () => view.panByStep(1),
        typical: () => view.showTypical(),
        whole: () => view.showWhole(),
        "zoom-in": () => view.zoom(ZOOM_STEP),
        "zoom-out": () => view.zoom(1 / ZOOM_STEP),
    };
    for (const [id, action] of Object.entries(actions)) byId(id).addEventListener("click", action);
    connectToggle("show-path", "showsPath");
    connectToggle("show-counters", "showsCounters");
    connectToggle("compact", "isCompact", (pane) => pane.toggledRanks.clear());
}

function showLegend([run]) {
    const keys = [...run.keys.label.slice(0, MOST_LEGEND_KEYS).keys()];
    const others = run.keys.length - keys.length;
    fill(byId("legend"), {}, [
        html(
            "span.legend",
            legendEntry("compute", "computing"),
            html("span.muted", "Stalls:"),
            phaseLegend(run),
        ),
        keys.length > 0 &&
            html(
                "span.legend",
                html("span.muted", "Keys:"),
                keys.map((key) => keyButton(run, key)),
                others > 0 && html("span.muted", `and ${formatCount(others)} more`),
            ),
    ]);
}

function showTimeline(runs) {
    view.isCompact = runs.some((run) => run.ranks.length * runs.length > MOST_OPEN_RANKS);
    view.showsCounters = runs.length === 1 && runs[0].ranks.length <= 2;
    view.panes = runs.map((run) => new Pane(run));
    for (const pane of view.panes) {
        byId("panes").append(pane.element);
        connectPointer(pane);
        connectKeyboard(pane);
    }
    connectButtons();
    connectSearch(runs);
    showLegend(runs);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
        colours.clear();
        view.redraw();
    });
    addEventListener("resize", () => view.redraw()); // also for a change of the pixel ratio
    view.showTypical();
}
