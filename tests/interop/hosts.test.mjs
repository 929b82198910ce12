// The AgenticROS processes that have no MCP, and those that cannot be supervised.
import assert from "node:assert/strict";
import { test } from "node:test";
import { NODES, gemini, openClaw, startGateway } from "./support/hosts.mjs";
import { SERVER } from "./support/installed.mjs";
import { World, directGoal, drive, navigate, twist } from "./support/world.mjs";

const amr = { robot_id: "amr" };
const once = { mission: { steps: [navigate()] } };

for (const major of [20, 24].filter((each) => !NODES.has(each))) {
  test(`the hosts under Node.js ${major}`, { skip: "LEFT OUT: name its node in REINS_TEST_NODES" });
}

// AgenticROS takes seconds to start, so each process runs all of these scenarios in turn.
const SCENES = {
  "a run is refused until the agent has run one": async ({ operator }) => {
    const { refused, message } = await operator.start("mission/run", once);
    assert.equal(refused, "unsupported");
    assert.match(message, /ask the agent for any mission first/);
  },

  "a mission is seen, paused, resumed, cancelled and rerun": async ({ ros, agent, operator }, adapter) => {
    const answer = agent.run(navigate("a"), drive("b", 0.3), navigate("c"), navigate("never"));
    const { mission_id, by } = await operator.events.next({ type: "mission_started" });
    assert.equal(by, adapter);
    const first = await ros.goal();
    await operator.stop("mission/pause", { mission_id });
    first.succeed();
    await operator.held(mission_id);
    assert.deepEqual(ros.speeds("/amr/cmd_vel"), []);
    await operator.start("mission/resume", { mission_id });
    await ros.goal();
    await operator.stop("mission/cancel", { mission_id });
    await Promise.all([ros.aborted(), ros.zeroed("/amr/cmd_vel")]);
    assert.equal((await operator.finished(mission_id)).status, "cancelled");
    assert.match((await answer).text, /cancelled/);
    assert.equal(ros.goals.length, 2);

    const rerun = await operator.start("mission/run", { ...once, rerun_of: mission_id });
    await operator.events.next({ type: "mission_started", mission_id: rerun.mission_id, rerun_of: mission_id });
    (await ros.goal()).succeed();
    assert.equal((await operator.finished(rerun.mission_id)).status, "ok");
  },

  "a step that fails does not read ok": async ({ agent, operator }) => {
    const depth = { id: "look", capability: "measure_depth", inputs: { timeout: 1 } };
    await agent.run({ id: "list", capability: "list_topics" }, drive("still", 0), depth, drive("blind", 0.7));
    const mission_id = await operator.mission();
    assert.equal((await operator.finished(mission_id)).status, "error");
    const statuses = operator.events.all({ type: "transcript", entry: { mission_id } }).map(({ entry }) => entry.result.status);
    assert.deepEqual(statuses, ["ok", "ok", "error", "skipped"]);
  },

  "a halt ends a direct call and refuses the next": async ({ ros, agent, operator }) => {
    const answer = agent.call("ros2_action_goal", directGoal("/navigate_to_pose"));
    await ros.goal();
    await operator.stop("robot/halt", amr);
    await ros.aborted();
    assert.match((await answer).text, /reins stopped the goal/);
    assert.match((await agent.call("ros2_publish", twist("/cmd_vel", 0.9))).text, /amr is halted/);
    assert.match((await agent.run(navigate())).text, /halted.*human/);
    await operator.start("robot/release", amr);
    // The hook gets the release before this mission's admission, so afterwards it knows of the release.
    await agent.run({ id: "list", capability: "list_topics" });
    await agent.call("ros2_publish", twist("/cmd_vel", 0.2));
    await ros.operations.next({ msg: { linear: { x: 0.2 } } });
    assert.ok(!ros.speeds("/amr/cmd_vel").includes(0.9));
  },

  "the mission past the budget is refused": async ({ ros, agent, operator }) => {
    await operator.start("objective/create", { objective: "tidy", max_rounds: 1 });
    assert.match((await agent.run(drive("go", 0.4))).text, /completed 1\/1/);
    await operator.objective(({ blockedReason }) => blockedReason?.code === "round_cap");
    await ros.zeroed("/amr/cmd_vel");
    assert.match((await agent.run(drive("go", 0.5))).text, /must raise the budget/);
  },
};

async function play(t, scene, adapter) {
  for (const [name, act] of Object.entries(SCENES)) await t.test(name, () => act(scene, adapter));
}

async function unsupervised(t, node, loader, cause) {
  const { world, agent } = await startGateway(t, node, loader);
  await agent.errors.next({ line: new RegExp(`^reins: NOT SUPERVISED: .*${cause}.*neither see nor stop`) });
  const operator = await world.operator();
  await operator.events.next({ type: "runner_updated", state: "not_supervised", detail: new RegExp(cause) });
}

for (const [major, node] of NODES) {
  const loader = major > 20 ? "require" : "import";

  test(`OpenClaw's plugin, loaded with ${loader} under Node.js ${major}`, async (t) => {
    await play(t, await openClaw(t, node, loader), "openclaw");
  });

  test(`the MCP server under Node.js ${major}`, async (t) => {
    const scene = await World.attached(t, { command: [node, SERVER] });
    await SCENES["a mission is seen, paused, resumed, cancelled and rerun"](scene, "test-agent");
  });

  test(`the Gemini CLI under Node.js ${major}`, async (t) => {
    const scene = await gemini(t, node);
    await play(t, scene, "gemini");
    scene.agent.say({ text: '{"all":"done"}' });
    await scene.cli.messages.next({ line: '{"all":"done"}' });
  });

  test(`Ctrl-C stops the robot before it ends the Gemini CLI under Node.js ${major}`, async (t) => {
    const { ros, agent, cli, pid } = await gemini(t, node);
    agent.run(drive("go", 0.3), navigate());
    await ros.goal();
    process.kill(pid, "SIGINT");
    await Promise.all([ros.aborted(), ros.zeroed("/amr/cmd_vel")]);
    assert.deepEqual(await cli.exit, [130, null]);
    assert.deepEqual(cli.errors.all({ line: /^reins:/ }), []);
  });

  test(`a plugin loaded with jiti is NOT SUPERVISED under Node.js ${major}`, (t) => unsupervised(t, node, "jiti", "jiti"));
}

test("a plugin loaded with require() is NOT SUPERVISED under Node.js 20", { skip: !NODES.has(20) }, (t) =>
  unsupervised(t, NODES.get(20), "require", "use Node.js 24"));

test("the headless commands cancel and rerun OpenClaw's mission, and raise its budget", async (t) => {
  const { world, ros, agent, operator } = await openClaw(t, process.execPath, "import", ["--max-rounds", "1"]);
  const succeeds = async (...command) => assert.equal((await world.reins(...command)).status, 0, command.join(" "));
  const answer = agent.run(navigate());
  const id = await operator.mission();
  await ros.goal();
  assert.match((await world.reins("ls")).stdout, /test/);
  await succeeds("cancel", id);
  await Promise.all([ros.aborted(), answer, operator.finished(id)]);
  assert.match((await agent.run(navigate())).text, /Refused/);
  ros.goal().then((goal) => goal.succeed());
  await succeeds("rerun", id, "--wait");
  await succeeds("resume", (await operator.objective()).id, "--max-rounds", "2");
  assert.match((await agent.run(drive("go", 0.4))).text, /completed 1\/1/);
});

test("a gateway that outlasts the runner can move nothing, and its exit status is passed on", async (t) => {
  const { ros, agent } = await openClaw(t, process.execPath, "import");
  const answer = agent.run(navigate());
  await ros.goal();
  agent.process.kill("SIGTERM");
  await Promise.all([ros.aborted(), answer, agent.errors.next({ line: "draining" })]);
  assert.match((await agent.call("ros2_publish", twist("/cmd_vel", 0.3))).text, /reins refused/);
  assert.match((await agent.run(navigate())).text, /Refused/);
  assert.deepEqual(await agent.end(), [78, null]);
});

test("following that OpenClaw cannot start is not shown as active", async (t) => {
  const { agent, operator } = await openClaw(t, process.execPath, "import");
  await agent.run({ id: "follow", capability: "follow_person" });
  assert.equal((await operator.finished(await operator.mission())).status, "error");
  await operator.events.next({ type: "stop_sent", ok: true, detail: /nothing to cancel or zero/ });
});

test("a halt ends the Gemini CLI's following, and the CLI still exits by itself", async (t) => {
  const { ros, agent, cli, operator } = await gemini(t, process.execPath);
  await agent.call("ros2_follow_me_start", { mode: "node" });
  assert.match((await agent.run({ id: "follow", capability: "follow_person" })).text, /completed 1\/1/);
  await operator.robot("amr", ({ motion }) => motion?.includes("following (node)") && motion.includes("following (depth)"));
  await operator.stop("robot/halt", amr);
  await ros.operations.next({ topic: "/amr/follow_me/cmd", msg: { data: /stop/ } });
  await operator.events.next({ type: "stop_sent", ok: true, detail: /following \(depth\)/ });
  assert.match((await agent.call("ros2_follow_me_status")).text, /"enabled":false/);
  agent.say({ text: "{}" });
  assert.deepEqual(await cli.exit, [0, null]);
  assert.deepEqual(cli.errors.all({ line: /^reins:/ }), []);
});

test("the end of the Gemini CLI's chat ends an operator's mission", async (t) => {
  const { ros, agent, cli, operator } = await gemini(t, process.execPath);
  await agent.run({ id: "list", capability: "list_topics" });
  const { mission_id } = await operator.start("mission/run", { mission: { steps: [navigate("a"), navigate("b")] } });
  await ros.goal();
  agent.say({ text: "{}" });
  await ros.aborted();
  assert.equal((await operator.finished(mission_id)).status, "cancelled");
  assert.deepEqual(await cli.exit, [0, null]);
  await operator.events.next({ type: "runner_updated", state: "exited" });
  assert.deepEqual(operator.events.all({ type: "notice", level: "alert" }), []);
});

test("Ctrl-Z stops the robot, since a suspended host could not", async (t) => {
  const { ros, agent, pid } = await gemini(t, process.execPath);
  agent.run(drive("go", 0.3), navigate());
  await ros.goal();
  process.kill(pid, "SIGTSTP");
  await Promise.all([ros.aborted(), ros.zeroed("/amr/cmd_vel")]).finally(() => process.kill(pid, "SIGCONT"));
});

test("a command that is no AgenticROS keeps its output and its exit status", async (t) => {
  const ran = await (await World.create(t)).reins("attach", "--no-mcp", "--", "sh", "-c", "printf 'a\\0b'; exit 7");
  assert.deepEqual(ran, { status: 7, stdout: "a\0b", stderr: "" });
});
