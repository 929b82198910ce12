// Checks assets/protocol.schema.json against the real traffic between clients and runners.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { NEEDS_PYTHON, exampleRunner } from "./support/example.mjs";
import { PYTHON_BINARY, REINS_BINARY } from "./support/installed.mjs";
import { tap } from "./support/tap.mjs";
import { World, navigate } from "./support/world.mjs";

const path = (relative) => fileURLToPath(new URL(relative, import.meta.url));
const wait = (seconds) => ({ id: "wait", capability: "wait", inputs: { seconds } });

function rejected(definition, messages) {
  const args = [path("../python/validate.py"), path("../../assets/protocol.schema.json"), definition];
  return JSON.parse(execFileSync(PYTHON_BINARY, args, { input: JSON.stringify(messages) }));
}

/** Asserts that both directions are valid, and that the runner sent events of at least these types. */
function assertValid({ fromClients, fromRunner }, types) {
  const sent = new Set(fromRunner.all({ method: "events" }).flatMap(({ params }) => params.events.map(({ type }) => type)));
  assert.deepEqual(types.filter((type) => !sent.has(type)), []);
  assert.deepEqual(rejected("ClientMessage", fromClients.items), []);
  assert.deepEqual(rejected("RunnerMessage", fromRunner.items), []);
}

function tapLocal(t, world, name) {
  const { url, control_token } = world.listing(name);
  return tap(t, { url, token: control_token });
}

async function served(t, ...flags) {
  const world = await World.create(t);
  await world.spawn([REINS_BINARY, "serve", "--name", "served", ...flags]).errors.next({ line: /is serving/ });
  const wire = await tapLocal(t, world, "served");
  return { world, wire, operator: await world.operatorAt(wire) };
}

test("the schema allows what reins and the Python runner say to each other", NEEDS_PYTHON, async (t) => {
  const world = await World.create(t);
  const wire = await tap(t, await exampleRunner(t, 1));
  const [operator, reins] = [await world.operatorAt(wire), world.reinsAt(wire)];
  const mission_id = await operator.mission();
  await operator.stop("mission/pause", { mission_id });
  assert.equal((await reins("halt", "cart")).status, 1);
  assert.equal((await operator.start("mission/resume", { mission_id, expires_at_uptime_ms: 0 })).refused, "expired");
  assert.equal((await reins("cancel", mission_id)).status, 0);
  await operator.finished(mission_id);
  assertValid(wire, ["robot_updated", "mission_started", "step_started", "transcript", "control_changed", "command_logged", "mission_finished"]);
});

test("the schema allows every command of reins, and all that the simulator answers", NEEDS_PYTHON, async (t) => {
  const { world, wire, operator } = await served(t, "--sim", "--robots", "amr,arm");
  const reins = world.reinsAt(wire);
  const accepted = async (...args) => {
    const { status, stdout, stderr } = await reins(...args, "--json");
    assert.equal(status, 0, stderr);
    return JSON.parse(stdout);
  };
  const file = (name, ...steps) => {
    writeFileSync(join(world.home, name), JSON.stringify({ robot_id: "amr", steps }));
    return name;
  };
  // The first mission is that of the simulator's own agent.
  await operator.mission();
  const long = file("long.json", wait(600));
  for (const verb of ["halt", "release"]) assert.equal((await reins(verb, "--all", "--json")).status, 0);
  await accepted("halt", "amr", "--reason", "a spill");
  assert.equal((await reins("run", long)).status, 1);
  await accepted("release", "amr");
  assert.equal((await reins("halt", "amr", "--lock", "--json")).status, 0);
  await accepted("unlock", "amr");
  await accepted("release", "amr", "--override", "--reason", "the aisle is clear");

  const { mission_id } = await accepted("run", long);
  const { objective_id } = await accepted("pursue", long, "--max-rounds", "3", "--until", "{{wait.outputs.x}}");
  for (const id of [mission_id, objective_id]) for (const verb of ["pause", "resume", "cancel"]) await accepted(verb, id);
  await operator.finished(mission_id);
  await accepted("show", mission_id);
  const sloppy = file("sloppy.json", { ...wait(0), retry: null }, { id: "pick", capability: "pick_object", inputs: { object: "moon" }, retry: { max_attempts: 2 } });
  await operator.finished((await accepted("run", sloppy)).mission_id);

  // The requests are those of the simulator's agent.
  await accepted("ask", "on");
  for (const [verb, ...flags] of [["approve"], ["deny", "--reason", "a spill"]]) {
    const { approval_id } = await operator.events.next({ type: "approval_updated", state: "waiting" });
    await accepted(verb, approval_id, ...flags);
  }
  await accepted("ask", "off");
  const steered = (await accepted("run", file("steered.json", ...[1, 1, 1, 600].map((seconds, at) => ({ ...wait(seconds), id: `wait${at}` }))))).mission_id;
  await accepted("pause", steered);
  await operator.events.next({ type: "transcript", entry: { mission_id: steered, result: { status: "paused" } } });
  await accepted("step", steered);
  await accepted("steer", steered, "--reason", "use aisle 2");
  await operator.stop("robot/steer", { robot_id: "arm", reason: "wait for the cart" });
  await operator.start("inbox/note", { reason: "arm creaks" });
  await operator.start("inbox/acknowledge", { key: "failed path blocked" });
  assert.equal((await operator.request("picture", { picture_id: "pic_none", max_bytes: 100 })).error.data.code, "not_found");

  const refusals = [
    await operator.stop("mission/pause", { mission_id }),
    await operator.stop("mission/pause", { mission_id: "mn_none" }),
    await operator.start("robot/release", { robot_id: "amr", expires_at_uptime_ms: 0 }),
    await operator.start("robot/release", { robot_id: "amr", seen: { stream: "another", seq: 1 } }),
  ];
  assert.deepEqual(refusals.map(({ refused }) => refused), ["finished", "not_found", "expired", "stale"]);
  for (const refused of ["halted", "stale"]) await operator.events.next({ type: "command_logged", refused });
  assert.deepEqual(operator.hello.methods.filter((method) => wire.fromClients.all({ method }).length === 0), []);
  assertValid(wire, ["capabilities_listed", "stop_sent", "objective_updated", "attempt_failed", "control_changed", "approval_updated", "inbox_updated", "map_updated"]);
});

test("the schema allows the answers to wrong requests, and not the requests", NEEDS_PYTHON, async (t) => {
  const { wire, operator } = await served(t, "--sim", "--idle");
  const before = wire.fromClients.items.length;
  operator.socket.send("[]");
  const answers = await Promise.all([
    operator.request("robot/dance", {}),
    operator.request("subscribe", { since: 4 }),
    operator.request("robot/halt", { robot_id: "amr-1" }),
  ]);
  assert.deepEqual(answers.map(({ error }) => error.code), [-32601, -32000, -32000]);
  const refusals = [
    await operator.stop("robot/release", { robot_id: "amr-1" }),
    await operator.start("mission/run", { mission: {} }),
    await operator.start("objective/create", { objective: "rest", max_rounds: 0, mission: { steps: [wait(0)] } }),
  ];
  assert.deepEqual(refusals.map(({ refused }) => refused), ["invalid", "invalid", "invalid"]);
  const wrong = wire.fromClients.items.slice(before).filter((message) => message.method !== "ping");
  assert.deepEqual(rejected("ClientMessage", wrong), wrong);
  assert.deepEqual(rejected("RunnerMessage", wire.fromRunner.items), []);
});

test("the schema allows an attached agent's calls and budget", NEEDS_PYTHON, async (t) => {
  const { world, ros, agent } = await World.attached(t, { flags: ["--max-rounds", "1"] });
  const wire = await tapLocal(t, world, "agenticros");
  const operator = await world.operatorAt(wire);
  const answer = agent.run(navigate(7));
  (await ros.goal()).succeed({ reached_x: 4 });
  await answer;
  await agent.run(navigate());
  await operator.events.next({ type: "agent_event", refused: true });
  assertValid(wire, ["runner_updated", "agent_event", "objective_updated", "mission_finished"]);
});

test("the schema allows followed plans", NEEDS_PYTHON, async (t) => {
  const { wire, operator } = await served(t, "--follow", path("../data/follow/motebit.jsonl"));
  await operator.events.next({ type: "plan_created" });
  assert.notDeepEqual((await operator.request("history", {})).result.events, []);
  assertValid(wire, ["plan_created", "plan_step_started"]);
});

test("the schema refuses wrong messages of a runner", NEEDS_PYTHON, () => {
  const message = (fields) => ({ jsonrpc: "2.0", ...fields });
  const event = (fields) => message({ method: "events", params: { events: [{ seq: 1, at: 0, type: "mission_finished", mission_id: "m", result: { status: "ok" }, ...fields }] } });
  const wrong = [
    event({ seq: undefined }),
    event({ mission_id: 7 }),
    event({ result: { status: "done" } }),
    event({ type: "mission_done" }),
    message({ method: "events", params: [] }),
    message({ method: "synced", params: {} }),
    message({ id: 1, result: {} }),
    message({ id: 1, error: {} }),
    message({ id: 1, error: { code: -32000, message: "no", data: { code: "busy" } } }),
    message({ id: 1, method: "ping" }),
    { id: 1, result: { changed: true } },
  ];
  assert.deepEqual(rejected("RunnerMessage", [event(), ...wrong]), JSON.parse(JSON.stringify(wrong)));
});
