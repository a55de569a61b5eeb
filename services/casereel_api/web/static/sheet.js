// Importing a case sheet: first a dry run that lists its columns, and then the real one.
import { byId, call, make, on, table } from "./page.js";

const MOST_LINES = 20;
const MOST_WAITING = 3;
const IDENTIFYING = /patient|(^|_)(name|mrn|nhs|dob|birth|address|phone)(_|$)/;
const failed = (error) => byId("sheet-outcome").replaceChildren(make("p", { className: "failure" }, error.message));

async function post(...options) {
  const [file] = byId("sheet-file").files;
  const reading = ["dates", "decimal"].map((id) => [id, byId(id).value]).filter(([, value]) => value);
  const query = new URLSearchParams([["name", file.name], ...reading, ...options]);
  return (await call(`/v1/sheet?${query}`, { method: "POST", body: file })).json();
}

function outcome(found, verb) {
  const lines = [...found.problems, ...found.notes, ...found.waiting.slice(0, MOST_WAITING).map((row) => `${row.case_id} waits. ${row.why}`)];
  if (lines.length > MOST_LINES) lines.splice(MOST_LINES, Infinity, `And ${lines.length - MOST_LINES} more.`);
  const heading = make("b", {}, `Rows that ${verb}: ${found.applied}. Rows that wait for their case: ${found.waiting.length}.`);
  return [make("p", {}, heading), ...lines.map((line) => make("p", {}, line))];
}

const isOffered = ({ column, seen_by_analysts }) => seen_by_analysts && (column.startsWith("surgeon") || !IDENTIFYING.test(column));

async function preview({ target }) {
  if (target.type === "checkbox" || !byId("sheet-file").files.length) return;
  const found = await post(["dry_run", true]);
  const rows = found.columns.map((one) => [
    make("label", { className: "check" }, make("input", { type: "checkbox", value: one.column, checked: isOffered(one) }), one.heading),
    one.column,
    one.type,
  ]);
  byId("sheet-outcome").replaceChildren(
    make("p", {}, "Analysts will see the columns that are ticked. Untick any that identify a patient."),
    table(["Heading", "Column", "Type"], rows),
    ...outcome(found, "fit a case"),
    make("button", { className: "main" }, "Import the sheet"),
  );
}

async function keep({ target }) {
  const choices = [...target.querySelectorAll("[type=checkbox]")].map((box) => [box.checked ? "include" : "omit", box.value]);
  byId("sheet-outcome").replaceChildren(...outcome(await post(...choices), "were applied"));
  byId("sheet-file").value = "";
}

on(byId("sheet"), "change", preview, failed);
on(byId("sheet"), "submit", keep, failed);
