// Dropping in recordings, and watching them become cases.
import { byId, call, casePath, data, make, say, table } from "./page.js";
import { declare, isPassing, pause, send } from "./sending.js";
import "./sheet.js";

const HIDDEN = /(^|\/)(\.|\$recycle\.bin\/|system volume information\/|__macosx\/|@eadir\/)/i;
const size = (bytes) => (bytes < 1e9 ? `${(bytes / 1e6).toFixed(1)} MB` : `${(bytes / 1e9).toFixed(1)} GB`);
let sending = 0;

async function* walk(entry) {
  if (entry.isFile) return yield { file: await new Promise((done, fail) => entry.file(done, fail)), path: entry.fullPath.slice(1) };
  const reader = entry.createReader();
  for (let some; (some = await new Promise((done, fail) => reader.readEntries(done, fail))).length; ) {
    for (const inner of some) yield* walk(inner);
  }
}

async function upload(everything) {
  if (!crypto.subtle) throw new Error("A browser checks uploads only over HTTPS. Ask the operator for it, or use casereel upload.");
  const found = everything
    .filter(({ path }) => !HIDDEN.test(path) && data.suffixes.some((suffix) => path.toLowerCase().endsWith(suffix)))
    .sort((a, b) => a.path.localeCompare(b.path, "en", { numeric: true }))
    .map(({ file, path }) => ({ file, folder: path.slice(0, -file.name.length) }));
  if (!found.length) throw new Error("There is no recording in that. Choose a folder with files such as .mp4 or .mov.");
  const total = found.reduce((sum, { file }) => sum + file.size, 0);
  const passed = everything.length - found.length;
  const title = make("p", { role: "status" }, `Reading ${found.length} files…`);
  const bar = make("progress", { max: total || 1, value: 0, ariaLabel: "Uploaded" });
  const [trouble, cases] = [make("p", { className: "failure", role: "alert" }), make("div")];
  byId("batches").prepend(make("section", { className: "card" }, title, bar, trouble, cases));
  const failures = [];
  const tell = (text) => (trouble.textContent = [...failures, text].join(" "));
  sending++;
  try {
    const batch = await declare(found, { model: byId("model")?.value || null, case_per_folder: byId("case-per-folder").checked });
    const received = batch.files.map((file) => file.received);
    const moved = () => {
      bar.value = received.reduce((sum, bytes) => sum + bytes, 0);
      title.textContent = `${size(bar.value)} of ${size(total)} uploaded, in ${found.length} file${found.length > 1 ? "s" : ""}.`;
      if (passed) title.append(` ${passed} that ${passed > 1 ? "are not recordings were" : "is not a recording was"} passed over.`);
    };
    moved();
    follow(batch.id, cases).catch((error) => tell(error.message));
    for (const [place, { file }] of found.entries()) {
      if (received[place] >= file.size) continue;
      await send(file, batch.files[place].upload_url, (bytes) => moved((received[place] = bytes)), tell).catch((error) => {
        tell("", failures.push(`${file.name}: ${error.message} Drop the folder again to go on.`));
      });
    }
  } catch (error) {
    tell(error.message);
  } finally {
    sending--;
  }
}

async function follow(id, place) {
  for (let batch, last; !batch?.is_finished; await pause(700)) {
    try {
      batch = await (await call(`/v1/batches/${id}`)).json();
    } catch (error) {
      if (isPassing(error)) continue;
      throw error;
    }
    const rows = batch.cases.map((one) => [
      data.mayRead ? make("a", { href: casePath(one.case_id) }, one.case_id) : one.case_id,
      make("span", { className: `state ${one.status}` }, one.status),
      one.why ?? (one.in_queue ? make("progress", { max: 100, value: one.done_pct ?? 0, ariaLabel: "Analysed" }) : `Swaps: ${one.swap_count}`),
    ]);
    const notes = [batch.is_finished ? null : batch.obstacle, ...batch.files.map((file) => file.note)].filter(Boolean);
    if (last === (last = JSON.stringify([batch.cases, notes]))) continue; // redrawing would take the focus away
    place.replaceChildren(...notes.map((note) => make("p", {}, note.replaceAll("`", ""))), rows.length ? table(["Case", "Status", "Progress"], rows) : "");
  }
}

const start = (found) => Promise.resolve(found).then(upload).catch((error) => say(error.message));
for (const input of [byId("folder"), byId("files")].filter(Boolean)) {
  input.addEventListener("change", () => {
    start([...input.files].map((file) => ({ file, path: file.webkitRelativePath || file.name })));
    input.value = "";
  });
}
if (byId("drop")) {
  for (const type of ["dragover", "dragleave", "drop"]) {
    addEventListener(type, (event) => {
      if (event.target.id === "sheet-file") return;
      event.preventDefault();
      byId("drop").classList.toggle("over", type === "dragover");
      if (type !== "drop") return;
      const entries = [...event.dataTransfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
      start(Promise.all(entries.map((entry) => Array.fromAsync(walk(entry)))).then((lists) => lists.flat()));
    });
  }
}
addEventListener("beforeunload", (event) => sending && event.preventDefault());
