// Stops the robots on the hook's own initiative: when reins is lost, or before a signal ends the process.
import { rmSync, writeSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { folder, notify } from "./link.mjs";
import { awaitResults, activeMotions } from "./motion.mjs";
import { refuseWork, refusesWork } from "./runs.mjs";
import { resendOnNewConnection, sendSequence } from "./sequence.mjs";

const LAST_STOP_TRIES = 10;
/** Lets the socket to the robot drain before the process ends. */
const FLUSH_MS = 200;
/** A cancel that takes longer than this is assumed to be stuck behind its goal. */
const STUCK_MS = 500;
/** How long a robot that cannot be reached may hold up a signal, or the end of the process. */
const SIGNAL_TIMEOUT_MS = 5000;

let closing = false;

/** @param {string} message */
function raiseAlert(message) {
  notify("alert", message);
  try {
    writeSync(2, `reins: ${message}\n`);
  } catch {
    // Standard error may have been closed when reins died.
  }
}

/**
 * @param {string} cause
 * @param {boolean} forGood
 * @returns {Promise<boolean>} Whether the whole stop sequence went out.
 */
async function stopEverything(cause, forGood) {
  refuseWork(cause, forGood);
  for (let tries = 1; ; tries++) {
    const outcomes = await sendSequence({ scope: "shutdown", robots: [] });
    if (outcomes.every(({ ok }) => ok)) return true;
    if (tries < LAST_STOP_TRIES) await sleep(1000);
    if (tries === LAST_STOP_TRIES || !refusesWork()) return false;
  }
}

/** reins is shutting down, so no operator can supervise AgenticROS while it ends. */
export function close() {
  closing = true;
  return stopEverything("reins is shutting down", true);
}

/**
 * Stops everything when reins is silent or dead. The robot link cannot help then, so this must get through.
 * @param {string} cause
 */
export async function stopWithoutReins(cause) {
  const stopped = [...activeMotions.values()];
  const stopping = stopEverything(cause, false);
  if (!closing) raiseAlert(`${cause}, so its hook cancelled all work and sent the stop sequence`);
  await awaitResults(undefined, STUCK_MS);
  if (refusesWork()) await Promise.race([resendOnNewConnection(stopped), sleep(SIGNAL_TIMEOUT_MS, undefined, { ref: false })]);
  await stopping;
}

export async function exitWithoutReins() {
  // A failed write to a pipe that reins was reading must not end the process before the robots stop.
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});
  await stopWithoutReins("reins has gone");
  await sleep(FLUSH_MS);
  rmSync(folder, { recursive: true, force: true });
  process.exit(1);
}

/** A terminal signals reins and AgenticROS at the same time, so a stop from reins would come too late. */
export function stopBeforeSignals() {
  let continuations = 0;
  process.on("SIGCONT", () => continuations++);

  for (const signal of /** @type {const} */ (["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGTSTP"])) {
    const suspends = signal === "SIGTSTP";
    let holding = false;
    const listen = () => process.prependListener(signal, listener);
    const listener = async () => {
      const cause = `AgenticROS got ${signal}`;
      if (process.listenerCount(signal) > 1) {
        // The process's own listeners decide whether to exit, and some do so only if there is no other listener.
        process.off(signal, listener);
        process.nextTick(listen);
        return void stopEverything(cause, false);
      }
      // npm forwards a signal that its child has already received, so the signal can arrive twice.
      if (holding) return;
      holding = true;
      const before = continuations;
      const sent = await Promise.race([stopEverything(cause, !suspends), sleep(SIGNAL_TIMEOUT_MS, false, { ref: false })]);
      if (!sent) raiseAlert(`${cause}, and the stop sequence could not be sent: a robot may be moving`);
      await Promise.all([sleep(FLUSH_MS), awaitResults()]);
      holding = false;
      if (suspends && continuations !== before) return;
      process.off(signal, listener);
      process.kill(process.pid, signal);
      if (suspends) listen();
    };
    listen();
  }
}
