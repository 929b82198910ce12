// The missions of this process, and what reins asks of a host that has no MCP to ask it through.
import { basename } from "node:path";
import { currentWork, setLockdown } from "./gate.mjs";
import { folder, keptAlive, send } from "./link.mjs";
import { Mission } from "./mission.mjs";
import { reportingFailures } from "./replies.mjs";

/** An operator's mission carries its id under this key, which an agent does not know. */
const ORDERED = basename(folder);

/** @type {Map<string, { mission: Mission, begin: (refusal?: string) => void, byOperator: boolean }>} */
export const runs = new Map();
/** What the host gave its latest mission. @type {import("./mission.mjs").Means & { adapter?: string } | undefined} */
let latest;
/** @type {string | undefined} */
let refusal;
let refusalIsFinal = false;

/**
 * Cancels every mission, and refuses all work until `acceptWork`.
 * @param {string} cause
 * @param {boolean} forGood
 */
export function refuseWork(cause, forGood) {
  refusalIsFinal ||= forGood;
  setLockdown((refusal = cause));
  for (const { mission, begin } of runs.values()) {
    begin(cause);
    mission.setToken({ cancelled: true, paused: false, reason: cause }, true);
  }
}

export function acceptWork() {
  if (!refusalIsFinal) setLockdown((refusal = undefined));
}

export function refusesWork() {
  return refusal !== undefined;
}

/**
 * Takes the place of the core's.
 * @param {any} plan
 * @param {any[]} capabilities
 * @param {Record<string, any>} bindings
 * @param {import("./mission.mjs").Dispatcher} dispatcher
 * @param {any} [options]
 */
export function runMission(plan, capabilities, bindings, dispatcher, options) {
  const adapter = options?.adapter;
  latest = { capabilities, bindings, dispatcher: reportingFailures(dispatcher, adapter), adapter };
  send("dispatcher", { usable: true });
  return run(plan, latest, options);
}

/**
 * @param {any} plan
 * @param {import("./mission.mjs").Means} means
 * @param {any} options
 */
function run(plan, means, options) {
  if (refusal) return Promise.reject(new Error(`Refused: ${refusal}. A human operator must continue it.`));
  const { [ORDERED]: orderedId, ...own } = plan;
  const mission_id = orderedId ?? options?.mission_id ?? `mn_${crypto.randomUUID()}`;
  const byOperator = orderedId !== undefined;
  const mission = new Mission(own, means, { ...options, mission_id }, byOperator);
  return keptAlive(async () => {
    try {
      const beginning = new Promise((begin) => runs.set(mission_id, { mission, begin, byOperator }));
      send("capabilities", { capabilities: means.capabilities });
      send("mission", { mission_id, mission: own, adapter: options?.adapter });
      const refused = await beginning;
      if (refused) throw new Error(refused);
      return await mission.run();
    } finally {
      runs.delete(mission_id);
    }
  });
}

/**
 * Makes a tool call of reins's own with the dispatcher of the latest mission.
 * @param {string} tool
 * @param {any} args
 */
export async function callTool(tool, args) {
  const means = latest;
  if (!means) throw new Error("its agent has run no mission");
  if (tool === "run_mission") return void (await run(args.mission, means, { adapter: means.adapter }));
  const { signal } = new AbortController();
  const reply = await currentWork.run(undefined, () => means.dispatcher(tool, args, { signal }));
  if (reply.isError) throw new Error(reply.text);
}

/** The host has done with its robots. A step that reconnected would keep it from ever exiting. */
export function endOperatorsRuns() {
  send("dispatcher", { usable: false });
  for (const { mission, byOperator } of runs.values()) {
    if (byOperator) mission.setToken({ cancelled: true, paused: false, reason: "its host disconnected from the robots" }, true);
  }
}
