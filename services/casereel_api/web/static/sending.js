// Sending files with tus, as `casereel upload` does. The service remembers what has arrived, so the page keeps nothing.
import { call } from "./page.js";

const BLOCK_BYTES = 16 << 20;
const END_BYTES = 1 << 16;
const HEAD_BYTES = 4096;
const MOST_MISMATCHES = 5;
const SILENCE_MS = 300_000;
const TUS = { "Tus-Resumable": "1.0.0" };

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const digest = async (...parts) => new Uint8Array(await crypto.subtle.digest("SHA-256", await new Blob(parts).arrayBuffer()));
const hex = (bytes) => [...bytes].map((byte) => byte.toString(16).padStart(2, "0")).join("");

async function contentId(blob) {
  const digests = [];
  for (let start = 0; start < blob.size; start += BLOCK_BYTES) digests.push(await digest(blob.slice(start, start + BLOCK_BYTES)));
  return hex(await digest(...digests));
}

/** `found` is a list of {file, folder}. Returns the batch. */
export async function declare(found, options) {
  const glimpses = [];
  const folders = new Map();
  for (const { file, folder } of found) {
    const ends = [file.slice(0, END_BYTES), file.slice(-END_BYTES)];
    const fingerprint = hex(await digest(JSON.stringify([file.name, file.size, file.lastModified]), ...ends));
    glimpses.push({ size: file.size, head: await contentId(file.slice(0, HEAD_BYTES)), fingerprint });
    // Every card has a folder 100GOPRO, so a folder is known by its first file too.
    if (!folders.has(folder)) folders.set(folder, hex(await digest(folder, fingerprint)));
  }
  const mayHave = await (await call("/v1/batches/lookup", { json: glimpses })).json();
  const files = [];
  for (const [place, { file, folder }] of found.entries()) {
    const known = { fingerprint: glimpses[place].fingerprint, recording_id: mayHave[place] ? await contentId(file) : null };
    files.push({ name: file.name, size: file.size, folder: folders.get(folder), ...known });
  }
  return (await call("/v1/batches", { json: { files, ...options } })).json();
}

/** Waits out a network that drops. `moved` gets the bytes that have arrived, and `waiting` the reason, or "". */
export async function send(file, url, moved, waiting) {
  for (let mismatches = 0; ; ) {
    try {
      let answer = await call(url, { method: "HEAD", headers: TUS });
      for (let offset; (offset = Number(answer.headers.get("Upload-Offset"))) < file.size; ) {
        moved(offset);
        const start = offset - (offset % BLOCK_BYTES);
        const block = await file.slice(start, start + BLOCK_BYTES).arrayBuffer();
        const headers = {
          ...TUS,
          "Content-Type": "application/offset+octet-stream",
          "Upload-Offset": offset,
          "Casereel-Block-Checksums": hex(new Uint8Array(await crypto.subtle.digest("SHA-256", block))),
        };
        const body = file.slice(offset, start + BLOCK_BYTES);
        answer = await call(url, { method: "PATCH", headers, body, signal: AbortSignal.timeout(SILENCE_MS) });
        waiting("");
      }
      return moved(file.size);
    } catch (error) {
      if ([409, 460].includes(error.status) && ++mismatches < MOST_MISMATCHES) continue;
      if (!isPassing(error)) throw error;
      waiting(`${error.message.split(". ")[0]}. What has arrived is kept, and the upload goes on by itself.`);
      await pause(2000);
    }
  }
}

export const isPassing = (error) => error.status === 0 || error.status === 429 || error.status >= 500;
