// What a reviewer does with a stretch of a case: make it the window, a segment or a clip.
import { seconds } from "./clock.js";
import { byId, call, on, save, say } from "./page.js";

const listed = (id) => (byId(id)?.value ?? "").split(";").map((part) => part.trim()).filter(Boolean);
export const chosen = () => ({ start_s: seconds(byId("from").value), end_s: seconds(byId("to").value) });

export function masks() {
  return listed("masks").map((text) => {
    if (!/^\d+( *, *\d+){3}$/.test(text)) throw new Error(`“${text}” is not a region's left, top, right and bottom, such as 0,0,300,80.`);
    return text.split(",").map(Number);
  });
}

function blanks() {
  return listed("blanks").map((text) => {
    const edges = text.split(/[-–]/);
    if (edges.length !== 2) throw new Error(`“${text}” is not a stretch such as 1:00-1:30.`);
    return [seconds(edges[0]) ?? 0, seconds(edges[1])];
  });
}

/** `part` is the first recording. `changed` is called when a mask is. */
export function offerTools(path, part, changed) {
  async function mark(json) {
    await call(`${path}/marks`, { method: "PATCH", json });
    history.replaceState(null, "", `?tools=open${location.hash}`);
    location.reload();
  }
  on(byId("set-window"), "click", () => mark({ window: chosen() }));
  on(byId("clear-window"), "click", () => mark({ window: null }));
  on(byId("add-segment"), "click", () => mark({ segments: { [byId("segment").value.trim()]: chosen() } }));
  for (const button of document.querySelectorAll("[data-remove]")) {
    on(button, "click", () => mark({ segments: { [button.dataset.remove]: null } }));
  }
  on(byId("clip"), "click", async () => {
    const json = { ...chosen(), overlay: byId("overlay").checked, masks: masks(), blanks: blanks(), blank_outside: byId("blank-outside")?.checked };
    say("Making the clip. A long one can take as long as it plays.");
    await save(await call(`${path}/clip`, { json }), "clip.mp4");
    say("The clip is saved, with its metadata removed.");
  });

  const canvas = document.querySelector("canvas");
  const pixel = ({ offsetX, offsetY }) =>
    [offsetX, offsetY].map((along) => Math.max(Math.round((along * part.width) / canvas.clientWidth), 0));
  canvas?.addEventListener("pointerdown", (down) => {
    if (!byId("tools").open) return;
    const [[x1, y1], earlier] = [pixel(down), listed("masks")];
    canvas.setPointerCapture(down.pointerId);
    canvas.onpointermove = (move) => {
      const [x2, y2] = pixel(move);
      const region = [Math.min(x1, x2), Math.min(y1, y2), Math.max(x1, x2), Math.max(y1, y2)];
      if (Math.abs(x2 - x1) > 4 && Math.abs(y2 - y1) > 4) byId("masks").value = [...earlier, region].join("; ");
      changed();
    };
    canvas.onlostpointercapture = () => (canvas.onpointermove = null);
  });
}
