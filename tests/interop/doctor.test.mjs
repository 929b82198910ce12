// What `reins doctor` finds in real agents' configurations.
import assert from "node:assert/strict";
import { mkdirSync, readFileSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { NODES } from "./support/hosts.mjs";
import { AGENTICROS_FOLDER, REINS_BINARY, SERVER } from "./support/installed.mjs";
import { World } from "./support/world.mjs";

// This is the code with which `agenticros mcp setup` writes its entries.
const setup = (agent) => import(join(AGENTICROS_FOLDER, `package/dist/util/${agent}-config.js`));
const { writeClaudeAgenticrosConfig } = await setup("claude");
const { writeCodexAgenticrosConfig } = await setup("codex");
const { writeHermesAgenticrosConfig } = await setup("hermes");

const SECRET = "hunter2";
const UNIT = ".config/systemd/user/openclaw-gateway.service";

function write(world, name, text) {
  const path = join(world.home, name);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
}

function contents(folder) {
  const paths = readdirSync(folder, { recursive: true }).map((name) => join(folder, name));
  return paths.map((path) => [path, statSync(path).mtimeMs]);
}

async function doctor(world) {
  const { status, stdout, stderr } = await world.reins("doctor", "--json");
  assert.doesNotMatch(stdout + stderr, new RegExp(SECRET));
  const findings = JSON.parse(stdout);
  const about = (pattern) => findings.find(({ summary }) => pattern.test(summary)) ?? assert.fail(`no ${pattern} in ${stdout}`);
  return { status, about };
}

/** Returns the lines that a finding tells the user to copy. */
const toCopy = ({ remedy }) => remedy.filter((line) => line.startsWith("  ")).map((line) => line.trim());

test("each entry that AgenticROS sets up gets a replacement, and nothing is changed", async (t) => {
  const world = await World.create(t);
  const paths = [".mcp.json", "Library/Application Support/Claude/claude_desktop_config.json", ".codex/config.toml"];
  const [project, desktop, codex] = paths.map((name) => join(world.home, name));
  writeClaudeAgenticrosConfig(project, "/opt/mcp/index.js", { namespace: SECRET });
  writeClaudeAgenticrosConfig(desktop, "/opt/mcp/index.js", { namespace: SECRET });
  writeCodexAgenticrosConfig(codex, "/opt/mcp/index.js", { namespace: SECRET });
  const before = contents(world.home);

  const { status, about } = await doctor(world);
  const args = '["attach", "--", "sh", "-c", "node /opt/mcp/index.js 2>>/tmp/agenticros-mcp.log"]';
  for (const agent of [/^Claude Code/, /^Claude Desktop/]) {
    assert.deepEqual(toCopy(about(agent)), [`"command": "${REINS_BINARY}",`, `"args": ${args}`]);
  }
  assert.deepEqual(toCopy(about(/^Codex/)), [`command = "${REINS_BINARY}"`, `args = ${args}`]);
  assert.equal(about(/^Node.js/).verdict, "ok");
  assert.equal(status, 1);
  assert.deepEqual(contents(world.home), before);
});

test("the replacement passes the next check, and starts a supervised runner", async (t) => {
  const world = await World.create(t);
  const path = join(world.home, ".hermes/config.yaml");
  writeHermesAgenticrosConfig(path, SERVER);
  const lines = toCopy((await doctor(world)).about(/^Hermes.*not under reins/));
  writeFileSync(path, readFileSync(path, "utf8").replace(/command: .*/, lines[0]).replace(/args: .*/, lines[1]));

  await world.spawn(lines.flatMap((line) => JSON.parse(line.replace(/^\w+:/, "")))).initialize();
  await (await world.operator()).events.next({ type: "runner_updated", state: "ready" });
  const { status, about } = await doctor(world);
  assert.deepEqual([about(/^Hermes/).verdict, about(/^runner agenticros/).verdict, status], ["ok", "ok", 0]);
});

test("no secret is shown from a command, or from a file that cannot be parsed", async (t) => {
  const world = await World.create(t);
  const agenticros = { command: "node", args: ["a.js", "--token", SECRET] };
  write(world, ".claude.json", JSON.stringify({ projects: { "/srv/amr": { mcpServers: { agenticros } } } }));
  write(world, ".codex/config.toml", `[mcp_servers.agenticros]\nkey = ${SECRET}\n`);
  write(world, ".hermes/config.yaml", `mcp_servers:\n  agenticros: *${SECRET}\n`);
  write(world, "config.toml", `[runners.yard]\nurl = "ws://127.0.0.1:1"\ntoken = "${SECRET}"\n`);
  const { about } = await doctor(world);
  assert.match(toCopy(about(/project \/srv\/amr/))[1], /"a.js", "--token", "<your argument 3>"/);
  assert.match(about(/^Codex/).summary, /not valid TOML at line 2/);
  assert.match(about(/^Hermes/).summary, /not valid YAML at line 2/);
  assert.match(about(/^no runner was checked/).summary, /config.toml:3/);
});

for (const [major, node] of NODES) {
  test(`OpenClaw's service gets a drop-in, and its own Node.js ${major} is tried`, async (t) => {
    const world = await World.create(t);
    const gateway = `${node} /opt/openclaw/dist/index.js gateway --port 18789`;
    write(world, ".openclaw/openclaw.json", `{ plugins: { entries: { agenticros: {} } }, token: "${SECRET}" }`);
    write(world, UNIT, `[Service]\nExecStart=${gateway.replace(" gateway", " \\\n gateway")}\nEnvironment=TOKEN=${SECRET}\n`);
    const { about } = await doctor(world);
    const dropIn = toCopy(about(/^OpenClaw.*not under reins/)).slice(0, -1);
    assert.deepEqual(dropIn, ["[Service]", "ExecStart=", `ExecStart=${REINS_BINARY} attach --no-mcp -- ${gateway}`, "KillMode=mixed"]);
    assert.equal(about(new RegExp(`^Node.js v${major}.*OpenClaw`)).verdict, major > 20 ? "ok" : "fix");

    write(world, `${UNIT}.d/reins.conf`, dropIn.join("\n"));
    assert.equal((await doctor(world)).about(/^OpenClaw/).verdict, "ok");
  });
}

test("OpenClaw's launchd job gets a wrapper", async (t) => {
  const world = await World.create(t);
  const job = (program) => write(world, "Library/LaunchAgents/ai.openclaw.gateway.plist", `<string>${program}</string><string>${SECRET}</string>`);
  write(world, ".openclaw/openclaw.json", '{"plugins":{"entries":{"agenticros":{}}}}');
  job("/opt/homebrew/bin/node");
  const script = toCopy((await doctor(world)).about(/^OpenClaw.*not under reins/)).slice(0, 2);
  write(world, ".openclaw/under-reins", script.join("\n"));
  job(join(world.home, ".openclaw/under-reins"));
  assert.equal((await doctor(world)).about(/^OpenClaw/).verdict, "ok");
});

test("a runner that is unsupervised or out of reach is to be fixed", async (t) => {
  const world = await World.create(t);
  await world.spawn([REINS_BINARY, "attach", "--no-mcp", "--", "sh", "-c", "echo up >&2; exec cat"]).errors.next({ line: "up" });
  write(world, "config.toml", '[runners.yard]\nurl = "ssh://robot"\n');
  // With no program to be found, neither Node.js nor ssh can be run.
  world.env.PATH = world.home;
  const { status, about } = await doctor(world);
  assert.match(about(/^runner agenticros/).summary, /NOT SUPERVISED: the hook has not checked in/);
  assert.match(about(/^runner yard/).summary, /cannot run ssh/);
  assert.equal(about(/`node` was not found/).verdict, "note");
  assert.equal(status, 3);
});
