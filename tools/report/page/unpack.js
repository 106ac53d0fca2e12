// Reads what page_pack.c writes.

const ENCODING = { integer: 0, index: 1, time: 2, real: 3, text: 4 };

async function inflate(base64) {
    const binary = atob(base64);
    const bytes = new Uint8Array(binary.length);
    for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
    return new Uint8Array(await new Response(stream).arrayBuffer());
}

class Unpacker {
    constructor(bytes) {
        this.bytes = bytes;
        this.numbers = new DataView(bytes.buffer);
        this.decoder = new TextDecoder("utf-8", { ignoreBOM: true });
        this.at = 0;
    }

    // No shifts, which would cut a value to 32 bits.
    integer() {
        let byte = this.bytes[this.at++];
        const isNegative = byte & 1;
        let value = (byte & 127) >> 1;
        for (let weight = 64; byte > 127; weight *= 128) {
            byte = this.bytes[this.at++];
            value += (byte & 127) * weight;
        }
        return isNegative ? -value - 1 : value;
    }

    real() {
        this.at += 8;
        return this.numbers.getFloat64(this.at - 8, true);
    }

    text() {
        const start = this.at;
        this.at = this.bytes.indexOf(0, start) + 1;
        return this.decoder.decode(this.bytes.subarray(start, this.at - 1));
    }

    column(length) {
        const encoding = this.integer();
        if (encoding === ENCODING.text) return Array.from({ length }, () => this.text());
        if (encoding === ENCODING.real) return Float64Array.from({ length }, () => this.real());
        const values = new (encoding === ENCODING.index ? Int32Array : Float64Array)(length);
        const divisor = encoding === ENCODING.time ? 1000 : 1;
        const isDifference = encoding !== ENCODING.integer;
        for (let i = 0, value = 0; i < length; i++) {
            value = this.integer() + (isDifference ? value : 0);
            values[i] = value / divisor;
        }
        return values;
    }
}

// Returns, for each name, the list of its tables. A table is its `length` and an array per column.
async function unpack(base64) {
    const unpacker = new Unpacker(await inflate(base64));
    const tables = {};
    while (unpacker.at < unpacker.bytes.length) {
        const name = unpacker.text();
        const table = { length: unpacker.integer() };
        for (let columns = unpacker.integer(); columns > 0; columns--)
            table[unpacker.text()] = unpacker.column(table.length);
        (tables[name] ??= []).push(table);
    }
    return tables;
}

function rowAt(table, index) {
    const columns = Object.entries(table).filter(([name]) => name !== "length");
    return Object.fromEntries(columns.map(([name, values]) => [name, values[index]]));
}

function rowsOf(table, most = Infinity) {
    return Array.from({ length: Math.min(table.length, most) }, (_, index) => rowAt(table, index));
}
