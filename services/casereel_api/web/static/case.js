// The case page: it keeps the video, its boxes and the timeline at one moment, and gives them keys.
import { clock } from "./clock.js";
import { corrections, offer } from "./correct.js";
import { Overlay } from "./overlay.js";
import { byId, casePath, data, offerReport, say } from "./page.js";
import { Player } from "./player.js";
import { Timeline } from "./timeline.js";
import { chosen, masks, offerTools } from "./tools.js";

const SWAP_MARGIN_S = 5;
const path = `/v1${casePath(data.caseId)}`;
let levels = {};
const boutsOf = (level) => levels[level]?.bouts ?? [];
const chosenLevel = () => byId("level")?.value ?? Object.keys(levels)[0];
const video = document.querySelector("video");
const frameS = 1 / (data.video?.frames_per_s ?? 1);

function start() {
  const failed = (error) => say(error.message);
  const player = video ? new Player(video, path, data.video, failed) : { time: 0, seek: (time) => (player.time = time) };
  const overlay = video && new Overlay(document.querySelector("canvas"), path, data, (error) => (error ? failed(error) : show()));
  const timeline = new Timeline(data.durationS, data.colours, seek);
  const current = (level = chosenLevel()) => boutsOf(level).findLast((bout) => bout.start <= player.time + 0.001 && player.time < bout.end);
  const unlessHalfTyped = (read) => {
    try {
      return read();
    } catch {}
  };

  function show() {
    const { time } = player;
    timeline.show(time);
    byId("now").textContent = `${clock(time, 1)} / ${clock(data.durationS)}`;
    byId("label").textContent = ["phase", "step", "instrument"].map((level) => describe(current(level))).filter(Boolean).join(" · ");
    overlay?.draw(time, player.partAt(time), unlessHalfTyped(masks) ?? [], byId("show-boxes").checked);
    const stretch = byId("tools") && unlessHalfTyped(chosen);
    if (stretch) timeline.choose(stretch.start_s, stretch.end_s);
  }

  function update(state) {
    levels = state?.levels ?? {};
    for (const level of Object.values(levels)) {
      level.bouts = level.bouts.map((own) => ({ ...own, start: own.start_s, end: own.end_s, isSwap: own.is_swap, isCorrected: own.corrected }));
    }
    timeline.draw(levels);
    if (byId("correcting")) offer(levels);
    show();
  }

  function describe(bout) {
    const isFused = boutsOf("instrument").some((own) => own.camera && own.camera !== "main");
    const source = bout?.isCorrected ? "corrected" : isFused && bout?.camera;
    return (bout?.label ?? "") + (source ? ` (${source})` : "");
  }

  function seek(time) {
    time = Math.max(Math.min(time, data.durationS), 0);
    if (video) byId("loading").hidden = false;
    player.seek(time);
    history.replaceState(null, "", `#t=${time.toFixed(3)}`);
    show();
  }

  function jump(what, bouts, isBack) {
    const slackS = video?.paused === false && isBack ? 1 : 0.01; // while it plays, the last one is already behind
    const found = isBack
      ? bouts.findLast((bout) => bout.start < player.time - slackS)
      : bouts.find((bout) => bout.start > player.time + slackS);
    found ? seek(found.start) : say(`There is no ${isBack ? "earlier" : "later"} ${what}.`);
  }

  function choose(edges) {
    if (!byId("tools")) return;
    byId("tools").open = true;
    for (const [id, time] of Object.entries(edges)) byId(id).value = clock(Math.max(time, 0), 3);
    show();
  }

  const swaps = () => boutsOf("instrument").filter((bout) => bout.isSwap);
  const edits = byId("correcting") ? corrections(path, { time: () => player.time, levels: () => levels, update }) : {};
  const actions = {
    ...edits,
    play: () => {
      if (!video?.paused) return video?.pause();
      if (video.ended || player.time > data.video.duration_s - 0.3) player.seek(0, true);
      else video.play().catch(() => {});
    },
    swap: (isBack) => jump("swap", swaps(), isBack),
    unlabelled: (isBack) => jump("unlabelled stretch", boutsOf("instrument").filter((bout) => bout.label === "unlabelled"), isBack),
    bout: (isBack) => jump("bout", boutsOf(chosenLevel()), isBack),
    doubt: (isBack) => jump("doubtful stretch", (levels[chosenLevel() === "step" ? "step" : "phase"]?.doubts ?? []).map(([start]) => ({ start })), isBack),
    in: () => timeline.zoomBy(2),
    out: () => timeline.zoomBy(0.5),
    from: () => choose({ from: player.time }),
    to: () => choose({ to: player.time }),
    thisBout: () => current() && choose({ from: current().start, to: current().end }),
    thisSwap: () => {
      const distance = (bout) => Math.abs(bout.start - player.time);
      const [swap] = swaps().sort((a, b) => distance(a) - distance(b));
      swap ? choose({ from: swap.start - SWAP_MARGIN_S, to: swap.start + SWAP_MARGIN_S }) : say("This case has no swap.");
    },
  };
  const step = (seconds) => () => seek(Number((player.time + seconds).toFixed(6)) - (video && Math.abs(seconds) === frameS ? 0.002 : 0));
  const keys = {
    ...{ " ": actions.play, s: actions.swap, u: actions.unlabelled, b: actions.bout, d: actions.doubt, i: actions.from, o: actions.to },
    ...{ "+": actions.in, "=": actions.in, "-": actions.out, arrowleft: step(-5), arrowright: step(5) },
    ...{ ",": step(-frameS), ".": step(frameS) },
    ...{ ...edits, l: edits.relabel, x: edits.split, m: edits.merge, e: edits.edge, r: edits.review, z: edits.undo, y: edits.redo },
  };
  addEventListener("keydown", (event) => {
    const isTyping = event.target.matches("input:not([type=checkbox]), select, textarea");
    const isPressing = event.key === " " && event.target.matches("button, summary, input");
    const action = keys[event.key.toLowerCase()];
    if (!action || isTyping || isPressing || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action(event.shiftKey);
  });
  for (const button of document.querySelectorAll("[data-do]")) button.addEventListener("click", (event) => actions[button.dataset.do](event.shiftKey));
  for (const type of ["input", "resize"]) addEventListener(type, show);
  if (byId("tools")) offerTools(path, data.video?.parts[0], show);
  if (video) watch(show);
  update(data.state);
  seek(Number(new URLSearchParams(location.hash.slice(1)).get("t")) || 0);
}

function watch(show) {
  const eachFrame = () => {
    show();
    video.requestVideoFrameCallback(eachFrame);
  };
  video.requestVideoFrameCallback(eachFrame);
  video.addEventListener("waiting", () => (byId("loading").hidden = video.paused && !video.seeking));
  video.addEventListener("pause", () => video.seeking || (byId("loading").hidden = true));
  for (const type of ["seeked", "playing"]) video.addEventListener(type, () => show((byId("loading").hidden = true)));
  for (const type of ["play", "pause"]) {
    video.addEventListener(type, () => (document.querySelector("[data-do=play]").textContent = video.paused ? "Play" : "Pause"));
  }
  byId("speed").addEventListener("change", ({ target }) => (video.playbackRate = video.defaultPlaybackRate = Number(target.value)));
}

offerReport({ case: data.caseId });
if (byId("timeline")) start();
