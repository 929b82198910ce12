// Starts and tracks this process's missions, and makes tool calls for reins when AgenticROS has no MCP.
import { basename } from "node:path";
import { refuseCalls } from "./calls.mjs";
import { currentWork, setLockdown } from "./gate.mjs";
import { folder, keptAlive, send } from "./link.mjs";
import { Mission } from "./mission.mjs";
import { reportingFailures } from "./replies.mjs";

/** An operator's mission carries its id under this key, which an agent does not know. */
const OPERATOR_KEY = basename(folder);

/** @type {Map<string, { mission: Mission, begin: (refusal?: string) => void, byOperator: boolean }>} */
export const runs = new Map();
/** The tools that AgenticROS gave its latest mission. @type {import("./mission.mjs").MissionTools & { adapter?: string } | undefined} */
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
  refuseCalls(cause);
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
 * Replaces `runMission` of `@agenticros/core`.
 * @param {any} plan
 * @param {any[]} capabilities
 * @param {Record<string, any>} bindings
 * @param {import("./mission.mjs").Dispatcher} dispatcher
 * @param {any} [options]
 */
export function runMission(plan, capabilities, bindings, dispatcher, options) {
  const adapter = options?.adapter;
  latest = { capabilities, bindings, dispatcher: reportingFailures(dispatcher, adapter), adapter };
  send("can_run_missions", true);
  return run(plan, latest, options);
}

/**
 * @param {any} plan
 * @param {import("./mission.mjs").MissionTools} tools
 * @param {any} options
 */
function run(plan, tools, options) {
  if (refusal) return Promise.reject(new Error(`Refused: ${refusal}. A human operator must continue it.`));
  const { [OPERATOR_KEY]: operatorsId, ...own } = plan;
  const mission_id = operatorsId ?? options?.mission_id ?? `mn_${crypto.randomUUID()}`;
  const byOperator = operatorsId !== undefined;
  const mission = new Mission(own, tools, { ...options, mission_id }, byOperator);
  return keptAlive(async () => {
    try {
      const beginning = new Promise((begin) => runs.set(mission_id, { mission, begin, byOperator }));
      send("capabilities", tools.capabilities ?? []);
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
  const tools = latest;
  if (!tools) throw new Error("its agent has run no mission");
  if (tool === "run_mission") return void (await run(args.mission, tools, { adapter: tools.adapter }));
  const { signal } = new AbortController();
  const reply = await currentWork.run(undefined, () => tools.dispatcher(tool, args, { signal }));
  if (reply.isError) throw new Error(reply.text);
}

/** Cancels operators' missions when AgenticROS disconnects. A step that reconnected would keep the process from exiting. */
export function endOperatorsRuns() {
  send("can_run_missions", false);
  for (const { mission, byOperator } of runs.values()) {
    if (byOperator) mission.setToken({ cancelled: true, paused: false, reason: "AgenticROS disconnected from the robots" }, true);
  }
}
