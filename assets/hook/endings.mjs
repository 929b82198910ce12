// Stops the robots without being told to: when reins is lost, and before a signal ends the process.
import { rmSync, writeSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { folder, notify } from "./link.mjs";
import { awaitResults, standing } from "./motion.mjs";
import { refuseWork, refusesWork } from "./runs.mjs";
import { sendPastGoals, sendSequence } from "./sequence.mjs";

const LAST_STOP_TRIES = 10;
/** Lets the socket to the robot drain before the process ends. */
const FLUSH_MS = 200;
/** How long a cancel may take before it is taken to be stuck behind its goal. */
const STUCK_MS = 500;
/** How long a robot that cannot be reached may hold up a signal, or the end of the process. */
const SIGNAL_PATIENCE_MS = 5000;

let closing = false;

/** @param {string} message */
function complain(message) {
  notify("alert", message);
  try {
    writeSync(2, `reins: ${message}\n`);
  } catch {
    // Whoever read this stream may have gone with reins.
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

/** reins serves no operator any more, though the host may take a while to end. */
export function close() {
  closing = true;
  return stopEverything("reins is shutting down", true);
}

/**
 * Without reins there is no other link to the robots, so this must get through by itself.
 * @param {string} cause
 */
export async function abandon(cause) {
  const stopped = [...standing.values()];
  const stopping = stopEverything(cause, false);
  if (!closing) complain(`${cause}, so its hook cancelled all work and sent the stop sequence`);
  await awaitResults(undefined, STUCK_MS);
  if (refusesWork()) await Promise.race([sendPastGoals(stopped), sleep(SIGNAL_PATIENCE_MS, undefined, { ref: false })]);
  await stopping;
}

export async function exitWithoutReins() {
  // A write to a pipe whose reader was reins must not end the process before the robots hear.
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});
  await abandon("reins has gone");
  await sleep(FLUSH_MS);
  rmSync(folder, { recursive: true, force: true });
  process.exit(1);
}

/** A terminal signals reins and the host at once, so a stop from reins would come too late. */
export function stopBeforeSignals() {
  let continuations = 0;
  process.on("SIGCONT", () => continuations++);

  for (const signal of /** @type {const} */ (["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGTSTP"])) {
    const suspends = signal === "SIGTSTP";
    let holding = false;
    const listen = () => process.prependListener(signal, listener);
    const listener = async () => {
      const cause = `its host got ${signal}`;
      if (process.listenerCount(signal) > 1) {
        // What follows is for the host's listeners to say, and some act only if they are alone.
        process.off(signal, listener);
        process.nextTick(listen);
        return void stopEverything(cause, false);
      }
      // npm passes on a signal that its child has already had.
      if (holding) return;
      holding = true;
      const before = continuations;
      const sent = await Promise.race([stopEverything(cause, !suspends), sleep(SIGNAL_PATIENCE_MS, false, { ref: false })]);
      if (!sent) complain(`${cause}, and the stop sequence could not be sent: a robot may be moving`);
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
