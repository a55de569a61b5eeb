// The timeline: a lane for each label, so that colour is never the only cue. It zooms, and seeks on a click.
import { clock } from "./clock.js";
import { byId, make } from "./page.js";

const STEPS_S = [0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200];
const MOST_PX_PER_S = 150;
const LAST = ["transition", "unlabelled"];

export class Timeline {
  #wholeS;
  #colours;
  #zoom = 1;
  #time = 0;
  #scroller = byId("scroller");
  #lanes = byId("lanes");
  #ticks = make("div", { className: "ticks" });
  #playhead = make("i", { id: "playhead" });
  #chosen = make("i", { id: "chosen", hidden: true });

  constructor(wholeS, colours, seek) {
    [this.#wholeS, this.#colours] = [wholeS, colours];
    this.#lanes.append(this.#ticks, this.#playhead, this.#chosen);
    this.#lanes.addEventListener("click", ({ target, clientX }) => seek(Number(target.dataset.start ?? this.#timeAt(clientX))));
    this.#scroller.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      this.zoomBy(Math.exp(-event.deltaY / 200), this.#timeAt(event.clientX));
    });
    this.#scroller.addEventListener("scroll", () => this.#drawTicks());
    new ResizeObserver(() => this.#drawTicks()).observe(this.#scroller);
  }

  /** Phases and steps have a band each, with their names in it. Each instrument has a lane. */
  draw({ instrument, ...others }) {
    for (const old of [...this.#lanes.querySelectorAll(".lane"), ...byId("names").children]) old.remove();
    for (const [level, { bouts, doubts, reviewed }] of Object.entries(others)) {
      const labelled = bouts.filter((bout) => bout.label !== "unlabelled");
      if (level === "outside" && !labelled.length && !reviewed.length) continue;
      this.#lane([level === "outside" ? "outside the body" : `${level}s`], labelled.map((bout) => this.#bout(bout, "phase", bout.label)));
      if (doubts.length) this.#lane(["? doubtful"], doubts.map(([start, end]) => this.#bout({ label: "doubtful", start, end }, "doubt")));
      this.#reviewed(reviewed);
    }
    const lanes = [...Map.groupBy(instrument?.bouts ?? [], (bout) => bout.label)];
    for (const [label, own] of lanes.sort(([a], [b]) => LAST.indexOf(a) - LAST.indexOf(b) || a.localeCompare(b))) {
      const swatch = make("span", { className: "swatch" });
      const lane = this.#lane([swatch, label], own.map((bout) => this.#bout(bout, "bout")));
      lane.style.setProperty("--colour", (swatch.style.background = this.#colours[label] ?? this.#colours.transition));
    }
    this.#reviewed(instrument?.reviewed ?? []);
  }

  #lane(name, elements) {
    const lane = make("div", { className: "lane" });
    for (const element of elements) lane.append(element);
    byId("names").append(make("div", {}, ...name));
    return this.#lanes.appendChild(lane);
  }

  #bout({ label, start, end, isCorrected }, kind, text = "") {
    const element = make("span", { className: isCorrected ? `${kind} corrected` : kind, title: `${label}, ${clock(start, 1)} to ${clock(end, 1)}` }, text);
    element.dataset.start = start;
    return this.#placed(element, start, end);
  }

  #reviewed(stretches) {
    if (stretches.length) this.#lane(["✓ reviewed"], stretches.map(([start, end]) => this.#placed(make("span", { className: "reviewed" }), start, end)));
  }

  show(time) {
    const scroller = this.#scroller;
    this.#playhead.style.left = `${(100 * time) / this.#wholeS}%`;
    Object.assign(scroller, { ariaValueNow: time.toFixed(1), ariaValueText: clock(time) });
    const x = time * this.#pxPerS - scroller.scrollLeft;
    if (time !== this.#time && (x < 0 || x > scroller.clientWidth)) scroller.scrollLeft += x - scroller.clientWidth / 4;
    this.#time = time;
  }

  choose(start, end) {
    this.#placed(this.#chosen, start ?? 0, end ?? this.#wholeS).hidden = start === null && end === null;
  }

  /** The moment `around` stays where it is on the screen. */
  zoomBy(factor, around = this.#time) {
    const x = around * this.#pxPerS - this.#scroller.scrollLeft;
    this.#zoom = Math.max(Math.min(this.#zoom * factor, (MOST_PX_PER_S * this.#wholeS) / this.#scroller.clientWidth), 1);
    this.#lanes.style.width = `${100 * this.#zoom}%`;
    this.#scroller.scrollLeft = around * this.#pxPerS - x;
    this.#drawTicks();
  }

  get #pxPerS() {
    return (this.#scroller.clientWidth * this.#zoom) / this.#wholeS;
  }

  #timeAt(clientX) {
    return (clientX - this.#lanes.getBoundingClientRect().left) / this.#pxPerS;
  }

  #placed(element, start, end) {
    Object.assign(element.style, { left: `${(100 * start) / this.#wholeS}%`, width: `${(100 * (end - start)) / this.#wholeS}%` });
    return element;
  }

  #drawTicks() {
    const [pxPerS, { scrollLeft, clientWidth }] = [this.#pxPerS, this.#scroller];
    const step = STEPS_S.find((seconds) => seconds * pxPerS > 70) ?? STEPS_S.at(-1);
    const ticks = [];
    for (let n = Math.floor(scrollLeft / pxPerS / step); n * step * pxPerS < scrollLeft + clientWidth - 45; n++) {
      ticks.push(make("span", {}, clock(n * step, step < 1 ? 1 : 0)));
      ticks.at(-1).style.left = `${n * step * pxPerS}px`;
    }
    this.#ticks.replaceChildren(...ticks);
  }
}
