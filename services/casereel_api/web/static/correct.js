// Correcting a timeline. Each edit goes to the service, which answers with the new bouts.
import { byId, call, make, say } from "./page.js";
import { chosen } from "./tools.js";

const IDLE_MS = 30_000;

/** The labels and the undo buttons of the level that is chosen. */
export function offer(levels) {
  const [level, select] = [byId("level").value, byId("new-label")];
  if (select.dataset.level !== level) {
    select.replaceChildren(...levels[level].labels.map((value, at) => make("option", { value }, at < 9 ? `${value} (${at + 1})` : value)));
    select.dataset.level = level;
  }
  for (const name of ["undo", "redo"]) document.querySelector(`[data-do=${name}]`).disabled = !levels[level][name];
}

/** Counts the time in which someone works on the phases or watches with them open. The result takes it, in seconds. */
function stopwatch() {
  let [spentMs, lastMs] = [0, performance.now()];
  const tick = () => {
    const gapMs = performance.now() - lastMs;
    lastMs += gapMs;
    if (byId("correcting").open && byId("level").value !== "instrument" && !document.hidden) spentMs += Math.min(gapMs, IDLE_MS);
  };
  for (const type of ["keydown", "pointerdown", "pointermove", "timeupdate"]) addEventListener(type, tick, true);
  return () => {
    tick();
    return [Math.min(spentMs / 1000, 86_400), (spentMs = 0)][0];
  };
}

/** `page` gives the moment and the levels, and takes the new state. Returns the actions. */
export function corrections(path, page) {
  const takeSpent = stopwatch();
  byId("level").addEventListener("change", ({ target }) => {
    offer(page.levels());
    target.blur(); // or the keys would go to it
  });
  let edits = Promise.resolve();

  /** Edits wait for each other, and each is worked out from the timeline that the last one left. */
  const action = (wish) => (isShifted) => {
    if (!byId("correcting").open) return;
    const [time, label, level] = [page.time(), byId("new-label").value, byId("level").value];
    edits = edits
      .then(async () => {
        const { bouts } = page.levels()[level];
        const at = bouts.findLastIndex((bout) => bout.start <= time + 0.001);
        const [before, bout, after] = [bouts[at - 1], bouts[at], bouts[at + 1]];
        const json = { ...wish({ time, label, bout, before, after, neighbour: isShifted ? after : before }), level, spent_s: takeSpent() };
        const state = await (await call(`${path}/corrections`, { json })).json();
        byId("from").value = byId("to").value = "";
        page.update(state);
        refreshFigures();
      })
      .catch((error) => say(error.message));
  };
  const whole = (bout) => ({ start_s: bout.start, end_s: bout.end });
  const target = (bout) => (Object.values(chosen()).some((edge) => edge !== null) ? chosen() : whole(bout));
  const refuse = (message) => {
    throw new Error(message);
  };
  const pick = (at) => () => byId("correcting").open && at < byId("new-label").length && (byId("new-label").selectedIndex = at);

  return {
    relabel: action(({ bout, label }) => ({ action: "relabel", span: target(bout), label })),
    split: action(({ bout, time, label }) =>
      label === bout.label ? refuse("Pick the label of the second part first.") : { action: "relabel", span: { start_s: time, end_s: bout.end }, label },
    ),
    merge: action(({ bout, neighbour }) =>
      neighbour ? { action: "relabel", span: whole(bout), label: neighbour.label } : refuse("There is no bout on that side."),
    ),
    edge: action(({ bout, before, after, time }) => {
      const isStart = before && (!after || time - bout.start < bout.end - time);
      if (isStart) return { action: "relabel", span: { start_s: bout.start, end_s: time }, label: before.label };
      return after ? { action: "relabel", span: { start_s: time, end_s: bout.end }, label: after.label } : refuse("There is no edge to move.");
    }),
    reviewAll: action(() => ({ action: "review" })),
    review: action(({ bout }) => ({ action: "review", span: target(bout) })),
    undo: action(() => ({ action: "undo" })),
    redo: action(() => ({ action: "redo" })),
    ...Object.fromEntries([..."123456789"].map((digit, at) => [digit, pick(at)])),
  };
}

let latest = 0;
async function refreshFigures() {
  const turn = ++latest;
  const fresh = new DOMParser().parseFromString(await (await call(location.pathname)).text(), "text/html");
  for (const id of turn === latest ? ["figures", "by-people"] : []) byId(id).replaceWith(fresh.getElementById(id));
}
