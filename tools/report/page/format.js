// Numbers and names as people read them. Times are microseconds.

const UNKNOWN = "unknown";
const TIME_UNITS = [[1e6, "s"], [1e3, "ms"], [1, "µs"]];
const BYTE_UNITS = [[2 ** 30, "GiB"], [2 ** 20, "MiB"], [2 ** 10, "KiB"], [1, "B"]];
const RATE_UNITS = [[1e6, "Tbit/s"], [1e3, "Gbit/s"], [1, "Mbit/s"]];

function unitFor(value, units) {
    return units.find(([size]) => Math.abs(value) >= size * 0.9995) ?? units.at(-1);
}

function withUnit(value, units) {
    if (!Number.isFinite(value))
        return UNKNOWN;
    const [size, name] = unitFor(value, units);
    const scaled = value / size;
    return `${Math.abs(scaled) >= 100 ? Math.round(scaled) : Number(scaled.toPrecision(3))} ${name}`;
}

const formatDuration = (time) => (Math.abs(time) < 5e-4 ? "0 ms" : withUnit(time, TIME_UNITS));
const formatBytes = (bytes) => withUnit(bytes, BYTE_UNITS);
const formatRate = (mbit) => withUnit(mbit, RATE_UNITS);
const formatCount = (count) => count.toLocaleString("en-US");
const plural = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

function formatShare(share) {
    return Number.isFinite(share) ? `${(100 * share).toFixed(share < 0.0995 ? 1 : 0)}%` : UNKNOWN;
}

// A moment, with the digits that tell it from one `resolution` later.
function formatMoment(time, resolution = 1, [size, name] = unitFor(time, TIME_UNITS)) {
    const decimals = clamp(Math.ceil(Math.log10(size / resolution) - 1e-9), 0, 9);
    return `${(time / size).toFixed(decimals).replace("-", "−")} ${name}`;
}

function shorten(text, most = 60) {
    return text.length > most ? `${text.slice(0, most - 1)}…` : text;
}

function clamp(value, least, most) {
    return Math.max(least, Math.min(value, most));
}

// The least of 1, 2 and 5 times a power of ten that is at least `least`.
function roundInterval(least) {
    const power = 10 ** Math.floor(Math.log10(least));
    return [1, 2, 5, 10].map((factor) => factor * power).find((interval) => interval >= least);
}
