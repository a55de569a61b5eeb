import { byId, data, offerReport, say } from "./page.js";

offerReport(data);
byId("filters")?.addEventListener("submit", () => say("Computing…"));
