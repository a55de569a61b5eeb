// The list follows its filters as they are typed.
import { byId, call, say } from "./page.js";

const form = byId("filters");
let asking;

async function refresh() {
  asking?.abort();
  asking = new AbortController();
  const address = `/?${new URLSearchParams([...new FormData(form)].filter(([, value]) => value))}`;
  byId("found").ariaBusy = "true";
  try {
    const answer = await call(address, { signal: asking.signal });
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    byId("found").replaceChildren(...page.getElementById("found").childNodes);
    history.replaceState(null, "", address);
  } catch (error) {
    if (error.name === "AbortError") return;
    say(error.message);
  }
  byId("found").ariaBusy = "false";
}

// Half a condition is an error, so those wait for Enter.
form?.addEventListener("input", ({ target }) => target.matches("[name=search], select") && refresh());
