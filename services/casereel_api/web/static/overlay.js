// Boxes and keypoints over the video. They are fetched a stretch at a time.
import { call } from "./page.js";

const STRETCH_S = 20;
const MOST_STRETCHES = 30;

export class Overlay {
  #canvas;
  #path;
  #data;
  #changed;
  #stretches = new Map();

  constructor(canvas, path, data, changed) {
    [this.#canvas, this.#path, this.#data, this.#changed] = [canvas, path, data, changed];
  }

  /** `part` is the recording on show. Masks are in the first recording's pixels. */
  draw(time, part, masks, showsBoxes) {
    const canvas = this.#canvas;
    [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, canvas.clientHeight * devicePixelRatio];
    const pen = canvas.getContext("2d");
    const scaleOf = ({ width, height }) => Math.min(canvas.width / width, canvas.height / height);
    const place = ([x1, y1, x2, y2], scale) => [x1, y1, x2 - x1, y2 - y1].map((value) => value * scale);
    pen.fillStyle = "#000d";
    for (const mask of masks) pen.fillRect(...place(mask, scaleOf(this.#data.video.parts[0])));
    const boxes = showsBoxes ? this.#boxesAt(time) : [];
    canvas.dataset.boxes = boxes.length;
    const [unit, scale] = [devicePixelRatio, scaleOf(part)];
    pen.font = `${13 * unit}px system-ui, sans-serif`;
    for (const box of boxes) {
      const [x, y, width, height] = place(box.xyxy, scale);
      for (const [colour, line] of [["#fff", 4 * unit], [this.#data.colours[box.label] ?? "#888", 2.5 * unit]]) {
        Object.assign(pen, { strokeStyle: colour, fillStyle: colour, lineWidth: line });
        pen.strokeRect(x, y, width, height);
        for (const point of box.keypoints) {
          pen.beginPath();
          pen.arc(point[0] * scale, point[1] * scale, line + 2 * unit, 0, 2 * Math.PI);
          pen.fill();
        }
      }
      const [text, top] = [`${box.label} ${box.confidence.toFixed(2)}`, Math.max(y - 19 * unit, 0)];
      pen.fillStyle = "#000";
      pen.fillRect(x - 2 * unit, top, pen.measureText(text).width + 8 * unit, 17 * unit);
      pen.fillStyle = "#fff";
      pen.fillText(text, x + 2 * unit, top + 13 * unit);
    }
  }

  #boxesAt(time) {
    const number = Math.floor(time / STRETCH_S);
    const look = this.#looks(number).findLast((one) => one.time_s <= time + 0.001);
    if (time % STRETCH_S > STRETCH_S - 5) this.#looks(number + 1);
    return look && time - look.time_s < this.#data.holdS ? look.boxes : [];
  }

  #looks(number) {
    const known = this.#stretches;
    if (!known.has(number)) {
      if (known.size > MOST_STRETCHES) known.delete(known.keys().next().value);
      known.set(number, []);
      call(`${this.#path}/boxes?start_s=${number * STRETCH_S}&length_s=${STRETCH_S + 0.01}`)
        .then((answer) => answer.json())
        .then((looks) => this.#changed(null, known.set(number, looks)))
        .catch((error) => this.#changed(error, setTimeout(() => known.delete(number), 5000)));
    }
    return known.get(number);
  }
}
