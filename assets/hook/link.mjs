// The connection to reins: JSON Lines over a Unix socket in the same folder as this file.
import { connect } from "node:net";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

/** reins pings twice a second. This counts ticks and not time, because this process may be the one held up. */
const TICK_MS = 500;
const SILENT_TICKS = 6;
/** If this much is unsent, reins has stopped reading, and further messages are dropped. */
const MAX_UNSENT_BYTES = 256 << 20;

export const folder = fileURLToPath(new URL(".", import.meta.url));

/** @type {import("node:net").Socket | undefined} */
let socket;
let busy = 0;

/**
 * @param {string} type A variant of `FromHook`, in src/sources/attach/agenticros/messages.rs.
 * @param {unknown} [body]
 */
export function send(type, body) {
  if (socket?.writable && socket.writableLength < MAX_UNSENT_BYTES) {
    socket.write(`${JSON.stringify({ type, body })}\n`);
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
 * Keeps the process alive while `work` runs. At other times the socket does not stop it from exiting.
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
 * @param {(message: any) => void} on.message
 * @param {() => void} on.silence reins is connected but has gone quiet. It may still recover.
 * @param {() => void} on.loss reins has closed the socket and will not return.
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
    on.message(JSON.parse(line));
  });
  setInterval(() => ++ticks === SILENT_TICKS && on.silence(), TICK_MS).unref();
}
