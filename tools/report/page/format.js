// Numbers and names as people read them. Times are microseconds.

const UNKNOWN = "unknown";
const LONGEST_NAME = 60;
const TIME_UNITS = [
    [1e6, "s"],
    [1e3, "ms"],
    [1, "µs"],
];
const BYTE_UNITS = [
    [1e9, "GB"],
    [1e6, "MB"],
    [1e3, "kB"],
    [1, "B"],
];
const RATE_UNITS = [
    [1e6, "Tbit/s"],
    [1e3, "Gbit/s"],
    [1, "Mbit/s"],
];

function unitFor(value, units) {
    return units.find(([size]) => Math.abs(value) >= size * 0.9995) ?? units.at(-1);
}

// Three digits, which a round number may do without.
function withUnit(value, units, isRound = false) {
    if (!Number.isFinite(value)) return UNKNOWN;
    const [size, name] = unitFor(value, units);
    const digits =
        Math.abs(value / size) >= 100 ? Math.round(value / size) : (value / size).toPrecision(3);
    return `${isRound ? Number(digits) : digits} ${name}`;
}

function formatDuration(time, isRound = false) {
    return Math.abs(time) < 5e-4 ? "0 ms" : withUnit(time, TIME_UNITS, isRound);
}

const formatBytes = (bytes) => withUnit(Math.round(bytes), BYTE_UNITS, bytes < 1000);
const formatRate = (mbit) => withUnit(mbit, RATE_UNITS, true);
const formatCount = (count) => count.toLocaleString("en-US");
const plural = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

function formatShare(share) {
    return Number.isFinite(share) ? `${(100 * share).toFixed(share < 0.0995 ? 1 : 0)}%` : UNKNOWN;
}

// A moment, with the digits that tell it from one `resolution` later.
function formatMoment(time, resolution = 1, [size, name] = [1e3, "ms"]) {
    const decimals = clamp(Math.ceil(Math.log10(size / resolution) - 1e-9), 0, 9);
    const digits = (time / size + 0) /* not -0 */
        .toLocaleString("en-US", {
            minimumFractionDigits: decimals,
            maximumFractionDigits: decimals,
        });
    return `${digits.replace("-", "−")} ${name}`;
}

// Never cuts a surrogate pair.
function shorten(text, most = LONGEST_NAME) {
    return text.length > most
        ? `${text.slice(0, most - 1).replace(/[\ud800-\udbff]$/, "")}…`
        : text;
}

function clamp(value, least, most) {
    return Math.max(least, Math.min(value, most));
}

// The least of 1, 2 and 5 times a power of ten that is at least `least`.
function roundInterval(least) {
    const power = 10 ** Math.floor(Math.log10(least));
    return [1, 2, 5, 10].map((factor) => factor * power).find((interval) => interval >= least);
}
