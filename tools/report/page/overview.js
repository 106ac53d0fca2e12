// The strip that shows a whole trace: the share of the ranks that was stalled, by phase.

const OVERVIEW_HEIGHT = 34;

class Overview {
    constructor(run) {
        this.run = run;
        this.canvas = html("canvas.overview", {
            "aria-hidden": true,
            pointerdown: (event) => {
                this.canvas.setPointerCapture(event.pointerId);
                this.centre(event);
            },
            pointermove: (event) =>
                this.canvas.hasPointerCapture(event.pointerId) && this.centre(event),
        });
    }

    centre(event) {
        view.pan(this.scale.time(event.offsetX) - this.run.origin - (view.start + view.end) / 2);
    }

    // For each phase, the stalled time in each column.
    measure(width) {
        const { stalls, summary } = this.run;
        const scale = (this.scale = new Scale(0, Math.max(summary.end, SHORTEST_VIEW), width));
        this.width = width;
        this.stalled = PHASE_PAINTS.map(() => new Float64Array(scale.right));
        for (let i = 0; i < stalls.length; i++) {
            const [left, right] = [
                scale.x(stalls.start[i]),
                Math.min(scale.x(stalls.end[i]), scale.right),
            ];
            for (let x = Math.max(scale.left, Math.floor(left)); x < right; x++)
                this.stalled[stalls.phase[i]][x] += Math.min(right, x + 1) - Math.max(left, x);
        }
    }

    drawStalls(context) {
        const { scale, stalled, run } = this;
        for (let x = scale.left; x < scale.right; x++) {
            let bottom = OVERVIEW_HEIGHT;
            PHASE_PAINTS.forEach((paint, phase) => {
                const height = (OVERVIEW_HEIGHT * stalled[phase][x]) / run.ranks.length;
                if (height > 0) fillBox(context, paint, x, (bottom -= height), 1, height);
            });
        }
    }

    draw(width) {
        if (width !== this.width) this.measure(width);
        const { scale, run } = this;
        const context = beginDrawing(this.canvas, width, OVERVIEW_HEIGHT);
        drawText(context, "muted", "whole trace", scale.left - 8, 10, "right");
        drawText(context, "muted", formatDuration(run.summary.end), scale.left - 8, 24, "right");
        scale.clip(context, 0, OVERVIEW_HEIGHT);
        fillBox(context, "rule", scale.left, 0, width, OVERVIEW_HEIGHT, 0.6);
        this.drawStalls(context);
        const left = scale.x(view.start + run.origin);
        const right = Math.max(scale.x(view.end + run.origin), left + 3);
        fillBox(context, "card", 0, 0, left, OVERVIEW_HEIGHT, 0.45);
        fillBox(context, "card", right, 0, width, OVERVIEW_HEIGHT, 0.45);
        context.strokeStyle = colourOf("accent");
        context.lineWidth = 2;
        context.strokeRect(left, 1, right - left, OVERVIEW_HEIGHT - 2);
    }
}
