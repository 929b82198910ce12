// Wraps AgenticROS, carries out reins's orders, and stops the robots if reins is lost.
import { rmSync, writeSync } from "node:fs";
import { basename } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { addLine, isUp, reportLinks, useFactory } from "./channels.mjs";
import { attribute, isConfigured, learn, useCore } from "./fleet.mjs";
import { admit, currentWork, setLockdown, setLocks, tick } from "./gate.mjs";
import { cancelGoals, sendGoal, tapWire } from "./goals.mjs";
import { keptAlive, notify, open, send } from "./link.mjs";
import { Mission } from "./mission.mjs";
import { sendSequence } from "./sequence.mjs";
import { publish } from "./velocities.mjs";

const folder = fileURLToPath(new URL(".", import.meta.url));
/** An operator's mission carries its id under this key, which an agent does not know. */
const ORDERED = basename(folder);
const CORE_NEEDS = [
  "runMission", "listRobots", "listAllCapabilities", "resolveRobotFromArgs", "getActiveRobotId",
  "getTransportConfigForRobot", "toNamespacedTopic", "MissionStepAbortedError",
];
const TRANSPORT_NEEDS = ["publish", "callService", "sendActionGoal", "cancelActionGoal", "getStatus", "onConnection", "disconnect"];
const ONLY_READS_OR_STOPS = /\/(get_parameters|_action\/cancel_goal)$/;
const LAST_STOP_TRIES = 10;
/** Lets the socket to the robot drain before the process ends. */
const FLUSH_MS = 200;

/** @type {Map<string, { mission: Mission, begin: (refusal?: string) => void }>} */
const missions = new Map();
let factoryWrapped = false;
let linked = false;
/** @type {string | undefined} */
let abandonment;

/**
 * @param {any} plan
 * @param {any[]} capabilities
 * @param {Record<string, any>} bindings
 * @param {import("./mission.mjs").Dispatcher} dispatcher
 * @param {any} [options]
 */
function runMission(plan, capabilities, bindings, dispatcher, options) {
  if (abandonment) return Promise.reject(new Error(`Refused: ${abandonment}. A human operator must continue it.`));
  const { [ORDERED]: orderedId, ...own } = plan;
  const mission_id = orderedId ?? options?.mission_id ?? `mn_${crypto.randomUUID()}`;
  const mission = new Mission(own, { capabilities, bindings, dispatcher }, { ...options, mission_id }, orderedId !== undefined);
  return keptAlive(async () => {
    try {
      const beginning = new Promise((begin) => missions.set(mission_id, { mission, begin }));
      send("capabilities", { capabilities });
      send("mission", { mission_id, mission: own, adapter: options?.adapter });
      const refusal = await beginning;
      if (refusal) throw new Error(refusal);
      return await mission.run();
    } finally {
      missions.delete(mission_id);
    }
  });
}

/** @type {Record<string, (order: any) => unknown>} */
const ORDERS = {
  ping: () => {
    setLockdown((abandonment = undefined));
    send("pong");
  },
  locks: setLocks,
  begin: ({ mission_id, refusal }) => missions.get(mission_id)?.begin(refusal),
  token: ({ mission_id, token, abort_any }) => missions.get(mission_id)?.mission.setToken(token, abort_any),
  admission: ({ mission_id, admitted }) => missions.get(mission_id)?.mission.setAdmission(admitted),
  stop: async ({ request, stop }) => send("stopped", { request, results: await sendSequence(stop) }),
};

/** @param {string} cause */
async function abandon(cause) {
  setLockdown((abandonment = cause));
  for (const { mission, begin } of missions.values()) {
    begin(cause);
    mission.setToken({ cancelled: true, paused: false, reason: cause }, true);
  }
  const stopping = sendSequence({ scope: "shutdown", robots: [] });
  const message = `${cause}, so its hook cancelled all work and sent the stop sequence`;
  notify("alert", message);
  try {
    writeSync(2, `reins: ${message}\n`);
  } catch {
    // Whoever read this stream may have gone with reins.
  }
  let outcomes = await stopping;
  for (let tries = 1; tries < LAST_STOP_TRIES && abandonment && outcomes.some(({ ok }) => !ok); tries++) {
    await sleep(1000);
    outcomes = await sendSequence({ scope: "shutdown", robots: [] });
  }
}

async function exitWithoutReins() {
  // A write to a pipe whose reader was reins must not end the process before the robots hear.
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});
  await abandon("reins has gone");
  await sleep(FLUSH_MS);
  rmSync(folder, { recursive: true, force: true });
  process.exit(1);
}

/** @param {any} core The real `@agenticros/core`. */
export function superviseCore(core) {
  useCore(core, reportLinks);
  if (!linked) {
    linked = true;
    open({
      order: (order) => ORDERS[order.type]?.(order),
      silence: () => abandon("reins has not answered for 3 seconds"),
      loss: exitWithoutReins,
    });
  }
  const problems = CORE_NEEDS.filter((name) => typeof core[name] !== "function").map((name) => `its core has no ${name}`);
  if (!factoryWrapped) problems.push("its transports do not come from transport/factory.js");
  send("hello", { problems });

  return {
    runMission,
    listRobots: (/** @type {any} */ config, /** @type {unknown[]} */ ...rest) => {
      learn(config);
      return core.listRobots(config, ...rest);
    },
    listAllCapabilities: (/** @type {any} */ config, /** @type {unknown[]} */ ...rest) => {
      learn(config);
      return core.listAllCapabilities(config, ...rest);
    },
    // Every direct call begins here, so this is where it gets an identity that a halt can end.
    resolveRobotFromArgs: (/** @type {any} */ config, /** @type {unknown[]} */ ...rest) => {
      learn(config);
      const robot = core.resolveRobotFromArgs(config, ...rest);
      if (!currentWork.getStore()?.missionId) currentWork.enterWith({ began: tick(), robotId: robot.id });
      return robot;
    },
    // A host with no MCP shows its robots only by loading its configuration.
    applyCachedSkillRefs: (/** @type {unknown[]} */ ...all) => {
      const config = core.applyCachedSkillRefs(...all);
      if (!isConfigured()) learn(config);
      return config;
    },
  };
}

/**
 * @param {any} transport
 * @param {any} config
 */
function gate(transport, config) {
  const missing = TRANSPORT_NEEDS.filter((name) => typeof transport[name] !== "function");
  if (missing.length > 0) {
    const problem = `its ${config.mode} transport has no ${missing.join(", ")}`;
    send("hello", { problems: [problem] });
    throw new Error(`reins cannot supervise this AgenticROS: ${problem}`);
  }
  const line = addLine(transport, config);
  const wire = tapWire(transport);
  if (!wire && ["rosbridge", "webrtc"].includes(config.mode)) {
    notify("alert", `the ${config.mode} transport is not as expected, so a cancel ends every goal of its action`);
  }
  const disconnect = transport.disconnect.bind(transport);
  return Object.assign(transport, {
    publish: (/** @type {any} */ message) => publish(line, message),
    sendActionGoal: (/** @type {any} */ goal) => sendGoal(line, wire, goal),
    cancelActionGoal: (/** @type {string} */ action) => cancelGoals(line, action),
    callService: async (/** @type {any} */ request) => {
      if (!ONLY_READS_OR_STOPS.test(request.service)) admit(request.service, attribute(request.service, line.channel));
      return line.callService(request);
    },
    // A signal can reach the server before reins does, and it then closes its transports at once.
    disconnect: async () => {
      if (isUp(line)) await sendSequence({ scope: "shutdown", robots: [], channel: line.channel });
      return disconnect();
    },
  });
}

/** @param {any} factory The real `transport/factory.js`. */
export function superviseFactory(factory) {
  factoryWrapped = typeof factory.createTransport === "function";
  const createTransport = async (/** @type {any} */ config, /** @type {unknown[]} */ ...rest) =>
    gate(await factory.createTransport(config, ...rest), config);
  useFactory(createTransport);
  return { createTransport };
}
