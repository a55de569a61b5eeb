// One video element on the case's clock. It plays the recordings themselves if it can, or else the service's stream.
import { call } from "./page.js";

const STRETCH_S = 8;
const AHEAD_S = 6;
const KEPT_S = 120;
const NUDGE_S = 0.002; // past a frame's first moment, so that rounding cannot show the one before
const once = (target, type) => new Promise((resolve) => target.addEventListener(type, resolve, { once: true }));

export class Player {
  #video;
  #path;
  #list;
  #failed;
  #part; // the recording that is loaded, unless it streams
  #wanted = null; // a time that the element cannot go to yet
  #isStreaming = false;
  #buffer;
  #fetching;
  #turn = Promise.resolve();

  constructor(video, path, list, failed) {
    [this.#video, this.#path, this.#list, this.#failed] = [video, path, list, failed];
    this.#isStreaming = !list.parts.every((part) => part.plays_as_it_is);
    video.addEventListener("loadedmetadata", () => this.#isStreaming || this.#arrive());
    video.addEventListener("timeupdate", () => this.#topUp());
    video.addEventListener("waiting", () => this.#topUp());
    video.addEventListener("ended", () => {
      const next = !this.#isStreaming && list.parts[list.parts.indexOf(this.#part) + 1];
      if (next) this.seek(next.offset_s, true);
    });
    video.addEventListener("error", () => {
      if (this.#isStreaming) return failed(new Error("This browser cannot play the video. Reload the page, or try another."));
      const time = this.time;
      [this.#isStreaming, this.#part] = [true, undefined];
      this.seek(time);
    });
  }

  get time() {
    return this.#wanted ?? this.#video.currentTime + (this.#part?.offset_s ?? 0);
  }

  partAt(time) {
    return this.#list.parts.findLast((part) => part.offset_s <= time + NUDGE_S);
  }

  seek(time, isPlaying = !this.#video.paused) {
    time = Math.max(Math.min(time, this.#list.duration_s - 1 / this.#list.frames_per_s), 0);
    this.#wanted = time;
    if (this.#isStreaming) {
      if (this.#bufferedUntil(time + NUDGE_S)) {
        this.#fetching?.abort();
        this.#fetching = null;
        this.#arrive();
      } else this.#stream(time);
    } else if (this.#part !== this.partAt(time)) {
      this.#part = this.partAt(time);
      this.#video.src = `${this.#path}/recordings/${this.#part.position}`;
    } else if (this.#video.readyState) this.#arrive();
    if (isPlaying) this.#video.play().catch(() => {}); // another seek may interrupt it
  }

  #arrive() {
    if (this.#wanted !== null) this.#video.currentTime = Math.max(this.#wanted - (this.#part?.offset_s ?? 0), 0) + NUDGE_S;
    this.#wanted = null;
  }

  #bufferedUntil(time) {
    const ranges = this.#video.buffered;
    for (let n = 0; this.#buffer && n < ranges.length; n++) if (ranges.start(n) <= time && time <= ranges.end(n)) return ranges.end(n);
  }

  #topUp() {
    if (!this.#isStreaming || this.#fetching || this.#wanted !== null) return;
    const until = this.#bufferedUntil(this.time) ?? this.time;
    const isLast = until > this.#list.duration_s - 1 / this.#list.frames_per_s;
    if (isLast && this.time > until - 0.3) this.#video.pause();
    if (!isLast && !this.#video.paused && until - this.time < AHEAD_S * this.#video.playbackRate) this.#stream(until);
  }

  /** One stretch at a time: a new one waits until the one that it replaces has let go of the buffer. */
  #stream(start) {
    this.#fetching?.abort();
    const own = (this.#fetching = new AbortController());
    const asked = call(`${this.#path}/stream?start_s=${start}&length_s=${STRETCH_S}`, { signal: own.signal });
    asked.catch(() => {}); // it is reported in its turn
    this.#turn = this.#turn.then(async () => {
      try {
        await this.#append(await asked, start, own.signal);
      } catch (error) {
        if (own.signal.aborted) return;
        this.#video.pause();
        this.#failed(error);
      }
      if (this.#fetching === own) this.#fetching = null;
      this.#topUp();
    });
  }

  async #append(answer, start, signal) {
    if (!this.#buffer) {
      const source = new MediaSource();
      this.#video.src = URL.createObjectURL(source);
      await once(source, "sourceopen");
      source.duration = this.#list.duration_s;
      this.#buffer = source.addSourceBuffer('video/mp4; codecs="avc1.42c01f"');
    }
    const buffer = this.#buffer;
    buffer.abort();
    for (const [from, to] of [[0, start - KEPT_S], [start + KEPT_S, Infinity]]) {
      if (from < Math.min(to, this.#list.duration_s) && buffer.buffered.length) await once(buffer, "updateend", buffer.remove(from, to));
    }
    buffer.timestampOffset = start;
    const reader = answer.body.getReader();
    for (let part; !(part = await reader.read()).done && !signal.aborted; ) {
      buffer.appendBuffer(part.value);
      await once(buffer, "updateend");
      if (!signal.aborted) this.#arrive();
    }
  }
}
