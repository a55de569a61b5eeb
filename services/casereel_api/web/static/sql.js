import { byId, call, on, save, table } from "./page.js";

const MOST_ROWS = 500;
const MOST_BYTES = 4 << 20;

function ask(format) {
  const pseudonyms = byId("pseudonyms").checked;
  const columns = pseudonyms ? [...document.querySelectorAll("#shown-columns :checked")].map((box) => box.value) : null;
  return call("/v1/sql", { json: { sql: byId("sql").value, format, pseudonyms, columns } });
}

const tell = (text, className = "quiet") => Object.assign(byId("outcome"), { textContent: text, className });
const failed = (error) => tell(error.message, "failure");
const exactly = (_, value, { source }) => (Number.isInteger(value) && !Number.isSafeInteger(value) && JSON.rawJSON(source)) || value;

/** The answer has a row on each line, so its start can be shown without reading the rest. */
async function firstRows(answer) {
  let text = "";
  let isWhole = true;
  for await (const part of answer.body.pipeThrough(new TextDecoderStream())) {
    text += part;
    if (text.length > MOST_BYTES && text.includes("\n")) {
      isWhole = false;
      break;
    }
  }
  return { rows: JSON.parse(isWhole ? text : text.slice(0, text.lastIndexOf(",\n")) + "]", exactly), isWhole };
}

function shown(value) {
  if (typeof value === "number") return String(Math.abs(value) < 0.001 ? value : Number(value.toFixed(4)));
  return value === null ? "" : typeof value === "object" ? JSON.stringify(value) : String(value);
}

async function run() {
  tell("Running…");
  byId("result").replaceChildren();
  const started = performance.now();
  const { rows, isWhole } = await firstRows(await ask("json"));
  if (!rows.length) return tell("No rows. Loosen the query's conditions, or check that the cases have finished.");
  const names = Object.keys(rows[0]);
  const lines = rows.slice(0, MOST_ROWS).map((row) => names.map((name) => shown(row[name])));
  byId("result").append(table(names, lines, (place) => typeof rows[0][names[place]] !== "number"));
  const count = `${isWhole ? "" : "More than "}${rows.length.toLocaleString("en")} row${rows.length === 1 ? "" : "s"}`;
  const rest = rows.length > lines.length || !isWhole ? ` The first ${lines.length} are shown; a download has them all.` : "";
  tell(`${count}, in ${((performance.now() - started) / 1000).toFixed(2)} s.${rest}`);
}

on(byId("query"), "submit", run, failed);
byId("sql").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) byId("query").requestSubmit();
});
for (const button of document.querySelectorAll("[data-format]")) {
  const { format } = button.dataset;
  on(button, "click", async () => save(await ask(format), `result.${format}`), failed);
}
for (const button of document.querySelectorAll("[data-sql]")) {
  on(button, "click", () => {
    byId("sql").value = button.dataset.sql;
    byId("query").requestSubmit();
  });
}
