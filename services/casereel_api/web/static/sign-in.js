import { byId, call, on } from "./page.js";

on(byId("sign-in"), "submit", async () => {
  const token = byId("token").value.trim();
  if (!/^[\w-]+$/.test(token)) throw new Error("That is not a token. A token starts with cr_.");
  await call("/v1/session", { method: "POST", headers: { Authorization: `Bearer ${token}` } });
  const next = URL.parse(new URLSearchParams(location.search).get("next") ?? "/", location.origin);
  location.assign(next?.origin === location.origin ? next.href + (next.hash ? "" : location.hash) : "/");
});
