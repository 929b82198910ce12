// The line to reins: JSON Lines over a Unix socket that lies beside this file.
import { connect } from "node:net";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

/** reins pings twice a second. Ticks are counted, not time, as this process may be the busy one. */
const TICK_MS = 500;
const SILENT_TICKS = 6;
/** With this much unread, reins has plainly stopped reading. */
const MOST_UNSENT_BYTES = 256 << 20;

export const folder = fileURLToPath(new URL(".", import.meta.url));

/** @type {import("node:net").Socket | undefined} */
let socket;
let busy = 0;

/**
 * @param {string} type
 * @param {object} [fields]
 */
export function send(type, fields) {
  if (socket?.writable && socket.writableLength < MOST_UNSENT_BYTES) {
    socket.write(`${JSON.stringify({ ...fields, type })}\n`);
  }
}

/**
 * @param {"warning" | "alert"} level
 * @param {string} message
 */
export function notify(level, message) {
  send("notice", { level, message });
}

/**
 * The link alone must not keep a finished program alive, except while `work` waits on reins.
 * @template T
 * @param {() => Promise<T>} work
 * @returns {Promise<T>}
 */
export async function keptAlive(work) {
  if (busy++ === 0) socket?.ref();
  try {
    return await work();
  } finally {
    if (--busy === 0) socket?.unref();
  }
}

/**
 * @param {object} on
 * @param {(order: any) => void} on.order
 * @param {() => void} on.silence reins is there but has gone quiet. An order may yet follow.
 * @param {() => void} on.loss reins is gone for good.
 */
export function open(on) {
  let ticks = 0;
  socket = connect(`${folder}socket`);
  socket.unref();
  // Every error is followed by "close".
  socket.on("error", () => {});
  socket.on("close", on.loss);
  const lines = createInterface({ input: socket });
  lines.on("error", () => {});
  lines.on("line", (line) => {
    ticks = 0;
    on.order(JSON.parse(line));
  });
  setInterval(() => ++ticks === SILENT_TICKS && on.silence(), TICK_MS).unref();
}
