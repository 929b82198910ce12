// Drives an MCP server, alone and under reins: `node rig.mjs cancel|step|moving|proxy`.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { SERVER } from "../../tests/interop/support/installed.mjs";
import { ROVER, World, navigate } from "../../tests/interop/support/world.mjs";

const CANCELS = 100;
const MISSIONS = 20;
const STEPS = 50;
const CALLS = 500;
/** AgenticROS checks for a cancel this often, so each cancel is sent at a random point of that period. */
const POLL_MS = 100;

/** Makes AgenticROS print each new mission id. It normally reveals one only at the end, too late for a cancel. */
const TELL_IDS = `
  const random = crypto.randomUUID.bind(crypto);
  crypto.randomUUID = () => { const id = random(); console.error("mn_" + id); return id; };`;

/**
 * @typedef {object} Side
 * @property {World} world
 * @property {import("../../tests/interop/support/agent.mjs").Agent} agent
 * @property {() => Promise<string>} [missionId]
 * @property {(mission_id: string) => Promise<unknown>} [cancel]
 */

/** @type {(() => Promise<void>)[]} */
const endings = [];
const lifetime = { after: (/** @type {() => Promise<void>} */ end) => endings.push(end) };

/** @returns {Promise<Side>} */
async function alone() {
  const world = await World.create(lifetime);
  const agent = world.spawn([process.execPath, SERVER], world.preload(TELL_IDS));
  await agent.initialize();
  const missionId = async () => (await agent.errors.next({ line: /^mn_/ })).line;
  return { world, agent, missionId, cancel: (mission_id) => agent.call("mission_cancel", { mission_id }) };
}

/** @returns {Promise<Side>} */
async function attached() {
  const { world, agent, operator } = await World.attached(lifetime);
  return { world, agent, missionId: () => operator.mission(), cancel: (mission_id) => operator.stop("mission/cancel", { mission_id }) };
}

/**
 * Like `attached`, but watched by a separate `reins tail`, because this process plays the robot and must stay responsive.
 * @returns {Promise<Side>}
 */
async function watched() {
  const { world, agent, operator } = await World.attached(lifetime);
  operator.socket.close();
  const tail = spawn(process.env.REINS_BINARY, ["tail"], { env: world.env, stdio: "ignore" });
  endings.unshift(async () => {
    if (!tail.kill()) throw new Error("reins tail did not last");
  });
  return { world, agent };
}

/**
 * Waits for an operation to reach rosbridge. It then empties the feed, so that later waits do not slow down.
 * @param {World} world
 * @param {string} op
 */
async function arrival({ ros }, op) {
  const operation = await ros.operations.next({ op });
  ros.operations.items.length = 0;
  return operation;
}

/** @param {Side} side */
async function timeCancel({ world, agent, missionId, cancel }) {
  const answer = agent.run(navigate());
  const [id] = await Promise.all([missionId(), arrival(world, "send_action_goal")]);
  await sleep(Math.random() * POLL_MS);
  const began = performance.now();
  const cancelled = cancel(id);
  await arrival(world, "cancel_action_goal");
  const took = performance.now() - began;
  await Promise.all([cancelled, answer]);
  return [took];
}

/** @param {Side} side */
async function timeSteps({ world, agent }) {
  const answer = agent.run(...Array.from({ length: STEPS }, (_, index) => navigate(`go${index}`)));
  let goal = await arrival(world, "send_action_goal");
  const took = [];
  while (took.length < STEPS - 1) {
    // Pause as a real step would, so that the timing includes waking each process.
    await sleep(5);
    const began = performance.now();
    goal.succeed();
    goal = await arrival(world, "send_action_goal");
    took.push(performance.now() - began);
  }
  goal.succeed();
  await answer;
  return took;
}

/**
 * The two sides take turns. Prints the samples of each, AgenticROS alone first.
 * @param {number} rounds
 * @param {() => Promise<Side>} supervised
 * @param {(side: Side) => Promise<number[]>} measure
 */
async function compare(rounds, supervised, measure) {
  const sides = [await alone(), await supervised()];
  const samples = sides.map(() => /** @type {number[]} */ ([]));
  for (let round = 0; round < rounds; round++) {
    for (const [place, side] of sides.entries()) samples[place].push(...(await measure(side)));
  }
  for (const each of samples) console.log(JSON.stringify(each));
}

/**
 * Prints pairs of samples, alone and under reins: of a call that reads, of one that acts, and of a
 * service call to rosbridge as the server times it, on an open connection and on a new one.
 */
async function timeProxyAndRelay() {
  const world = await World.create(lifetime);
  const bridge = `ws://127.0.0.1:${world.ros.port}`;
  const direct = world.spawn([...ROVER, bridge]);
  await direct.initialize();
  const { agent, operator } = await world.attach({ flags: ["--ros", bridge, "--robots", "amr"], command: [...ROVER, bridge], name: "rover" });
  operator.socket.close();
  for (const [tool, args] of /** @type {[string, object][]} */ ([["look", {}], ["drive", {}], ["ring", {}], ["ring", { redial: true }]])) {
    const samples = [direct, agent].map(() => /** @type {number[]} */ ([]));
    for (let round = 0; round < CALLS; round++) {
      for (const [place, side] of [direct, agent].entries()) {
        await sleep(2);
        const began = performance.now();
        const { text, isError } = await side.call(tool, args);
        if (isError) throw new Error(text);
        samples[place].push(tool === "ring" ? Number(text) : performance.now() - began);
        side.messages.items.length = side.errors.items.length = world.ros.operations.items.length = 0;
      }
    }
    for (const each of samples) console.log(JSON.stringify(each));
  }
}

/** Prints its REINS_HOME, and then runs one mission after another, printing a line when each starts and is cancelled. */
async function keepMoving() {
  const { world, agent } = await attached();
  console.log(world.home);
  for (let round = 0; ; round++) {
    const answer = agent.call("run_mission", { mission: { name: `trip ${round}.`, robot_id: "amr", steps: [navigate()] } });
    await arrival(world, "send_action_goal");
    console.log(`trip ${round}.`);
    await arrival(world, "cancel_action_goal");
    console.log("cancelled");
    await answer;
  }
}

const tasks = {
  cancel: () => compare(CANCELS, attached, timeCancel),
  step: () => compare(MISSIONS, watched, timeSteps),
  moving: keepMoving,
  proxy: timeProxyAndRelay,
};
try {
  await Promise.race([tasks[/** @type {keyof tasks} */ (process.argv[2])](), once(process.stdin.resume(), "end")]);
} finally {
  process.stdin.destroy();
  await Promise.all(endings.map((end) => end()));
}
