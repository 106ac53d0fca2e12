// What all canvases share: the palette, their size, and the mapping of times to pixels.

const PHASE_PAINTS = Array.from({ length: 4 }, (_, phase) => `phase${phase}`);
const KEY_PAINTS = Array.from({ length: 8 }, (_, colour) => `key${colour}`);
const DARK_PAINTS = new Set(["key0", "key1", "phase2", "phase3"]);
const colours = new Map();

// A paint is a class of palette.css.
function colourOf(paint) {
    if (!colours.has(paint)) {
        const probe = document.body.appendChild(html(`i.${paint}`));
        colours.set(paint, getComputedStyle(probe).color);
        probe.remove();
    }
    return colours.get(paint);
}

function textPaintOn(paint) {
    if (paint === "track") return "muted";
    if (paint === "compute" || paint === "rule") return "ink";
    return DARK_PAINTS.has(paint) ? "on-dark" : "on-light";
}

const FONT_FAMILY = getComputedStyle(document.body).fontFamily;

// Returns its context, cleared, in CSS pixels. A whole ratio leaves no seams between columns.
function beginDrawing(canvas, width, height) {
    const ratio = Math.ceil(devicePixelRatio);
    if (canvas.width !== width * ratio || canvas.height !== height * ratio)
        Object.assign(canvas, { width: width * ratio, height: height * ratio });
    const context = canvas.getContext("2d");
    context.reset();
    context.scale(ratio, ratio);
    context.font = `11px ${FONT_FAMILY}`;
    context.textBaseline = "middle";
    return context;
}

function fillBox(context, paint, left, top, width, height, opacity = 1) {
    context.globalAlpha = opacity;
    context.fillStyle = colourOf(paint);
    context.fillRect(left, top, width, height);
    context.globalAlpha = 1;
}

function drawText(context, paint, text, x, y, align = "left") {
    context.fillStyle = colourOf(paint);
    context.textAlign = align;
    context.fillText(text, x, y + 0.5);
}

// The times from `start` to `end` fill a canvas but for the labels on its left.
class Scale {
    constructor(start, end, canvasWidth) {
        this.left = canvasWidth < 600 ? 76 : 128;
        this.right = Math.max(canvasWidth, this.left + 1);
        this.start = start;
        this.end = end;
        this.pixel = (end - start) / (this.right - this.left);
    }

    x(time) {
        return this.left + (time - this.start) / this.pixel;
    }

    // Keeps coordinates small enough for the canvas, however deep the zoom.
    nearX(time) {
        return clamp(this.x(time), this.left - 2000, this.right + 2000);
    }

    time(x) {
        return this.start + (x - this.left) * this.pixel;
    }

    clip(context, top, height) {
        context.beginPath();
        context.rect(this.left, top, this.right - this.left, height);
        context.clip();
    }
}
