// What every page shares: calling the API, saying what went wrong, and saving a download.

export const data = JSON.parse(document.getElementById("data").textContent);
export const byId = (id) => document.getElementById(id);
export const casePath = (caseId) => `/cases/${encodeURIComponent(caseId)}`;

/** Children that are strings stay text. */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function table(headings, rows, isText = () => true) {
  const line = (cells, tag) => make("tr", {}, ...cells.map((cell, n) => make(tag, { className: isText(n) ? "text" : "" }, cell)));
  return make("table", {}, make("thead", {}, line(headings, "th")), make("tbody", {}, ...rows.map((row) => line(row, "td"))));
}

/** Throws an error whose message is fit to show, and whose `status` is 0 if the service was not reached. */
export async function call(path, { json, headers, ...options } = {}) {
  if (json !== undefined) {
    options = { method: "POST", body: JSON.stringify(json), ...options };
    headers = { "Content-Type": "application/json", ...headers };
  }
  const fail = (message, status) => Object.assign(new Error(message), { status });
  const answer = await fetch(path, { ...options, headers: { "X-Requested-With": "casereel", ...headers } }).catch((error) => {
    throw error.name === "AbortError" ? error : fail("The service cannot be reached. Check the network, and try again.", 0);
  });
  if (answer.ok) return answer;
  const { detail } = await answer.json().catch(() => ({ detail: `The service answered ${answer.status}. Try again.` }));
  const isSignedOut = answer.status === 401 && !headers?.Authorization;
  throw fail(isSignedOut ? "You are signed out. Reload the page to sign in again." : detail, answer.status);
}

let fading;
export function say(text) {
  byId("message").textContent = text;
  clearTimeout(fading);
  fading = setTimeout(() => (byId("message").textContent = ""), 4000 + 60 * text.length);
}

/** Runs `work` for an event, one at a time, with the element marked busy. */
export function on(element, type, work, failed = (error) => say(error.message)) {
  element?.addEventListener(type, async (event) => {
    event.preventDefault();
    if (element.ariaBusy === "true") return;
    element.ariaBusy = "true";
    try {
      await work(event);
    } catch (error) {
      failed(error);
    } finally {
      element.ariaBusy = "false";
    }
  });
}

export async function save(answer, name) {
  const href = URL.createObjectURL(await answer.blob());
  make("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function offerReport(request) {
  on(byId("report"), "submit", async ({ target }) => {
    const chosen = new FormData(target);
    const json = { ...request, pseudonyms: chosen.has("pseudonyms"), columns: chosen.getAll("columns") };
    await save(await call("/v1/report", { json }), "report.html");
  });
}

on(byId("sign-out"), "click", async () => {
  await call("/v1/session", { method: "DELETE" }).catch((error) => {
    if (error.status !== 401) throw error;
  });
  location.assign("/sign-in");
});
