// Shows that each check of the fault simulation fails when its guard is taken away. It builds a
// copy of the crate in which a variable switches one guard off, so the real source has no switch.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

// Each edit is a file, text that stands in it once, and that text with `ON` for the switch.
const GUARDS = [
  ["a resume is only of the same stream", "ConsolesEndInThePresent",
    ["host/hub.rs", "since.stream == *stream", "!ON || since.stream == *stream"]],
  ["a stop is resent", "NoStopIsLost",
    ["link/outbox.rs", "*sent_mono_ms + age_ms", "ON && *sent_mono_ms + age_ms"]],
  ["a stop that is not stored says so", "NoStopIsLost",
    ["control/stops.rs", "(!durable).then_some", "(ON && !durable).then_some"]],
  ["a command's id is remembered", "NoCommandRunsTwice",
    ["control/commands.rs", "get_mut(&command.command_id)", "get_mut(&command.command_id).filter(|_| ON)"]],
  ["a start expires", "NoStartRunsLate",
    ["control/starts.rs", "> guard.expires_at_uptime_ms", "> guard.expires_at_uptime_ms && ON"]],
  ["a start is checked against what its operator saw", "NoStartOverridesANewerStop",
    ["control/starts.rs", "seq > guard.seen.seq", "ON && seq > guard.seen.seq"]],
  ["a stored start that is refused is taken back", "NoDispatchOnAHaltedRobot",
    ["control/overtaken.rs", "moment.is_err()", "ON && moment.is_err()"]],
  ["an attempt is refused after a cancel", "NoDispatchAfterACancel",
    ["control/missions.rs", "if running.token.cancelled || running.token.paused", "if ON && running.token.cancelled || running.token.paused"]],
  ["an attempt is refused during a pause", "NoDispatchWhilePaused",
    ["control/missions.rs", "|| running.token.paused {", "|| ON && running.token.paused {"]],
  ["an attempt is checked against the robot that it addresses", "NoDispatchOnAHaltedRobot",
    ["control/missions.rs", "self.enforce_locks(&mission_id, &step.robot_id);", "if ON { self.enforce_locks(&mission_id, &step.robot_id) }"]],
  ["a debit is stored before its round", "RoundsNeverFall",
    ["host/shared_ledger.rs", "insert.execute(params![row.key(), next.version, Json::of(row).text()])?;",
      "if ON || !matches!(write, Write::DebitAgent(_)) { insert.execute(params![row.key(), next.version, Json::of(row).text()])?; }"]],
  ["a round is checked against the cap", "RoundsNeverPassTheCap",
    ["control/objective.rs", "_ if record.rounds_started", "_ if ON && record.rounds_started"]],
  ["a start is called lost only once it has expired", "AnswersAreTrue",
    ["link/outbox.rs", "past || stream != stream_now", "!ON || past || stream != stream_now"]],
  ["odometry grows too old to believe", "NeverStillWhileMoving",
    ["ros/machine/sensors.rs", "now < expiry", "now < expiry || !ON"]],
  ["an active goal is movement", "NeverStillWhileMoving",
    ["ros/machine/robot/status.rs", "_ if !goals.is_empty()", "_ if ON && !goals.is_empty()"]],
  ["a halt is confirmed only once the robot is at rest", "OnlyTheRobotConfirmsAHalt",
    ["ros/machine/stopping.rs", "true => is_at_rest &&", "true => (is_at_rest || !ON) &&"]],
];
const SEEDS_A_TRY = 20;
const SEEDS = 1000;

const root = fileURLToPath(new URL("..", import.meta.url));
const target = process.env.CARGO_TARGET_DIR ?? join(root, "target");
const copy = join(target, "guards");

function edit(file, from, to) {
  const parts = readFileSync(join(copy, file), "utf8").split(from);
  assert.equal(parts.length, 2, `${file} must have this once: ${from}`);
  writeFileSync(join(copy, file), parts.join(to));
}

function build() {
  rmSync(copy, { recursive: true, force: true });
  for (const path of ["Cargo.toml", "Cargo.lock", "src", "assets", "themes", "benches", "tests"]) {
    cpSync(join(root, path), join(copy, path), { recursive: true });
  }
  // Under another name it shares the built dependencies, and overwrites nothing of the real crate.
  edit("Cargo.toml", '[package]\nname = "reins"', '[workspace]\n[package]\nname = "unguarded"');
  GUARDS.forEach(([, , [file, from, to]], index) => {
    const isOn = `(std::env::var("GUARD_OFF").as_deref() != Ok("${index}"))`;
    edit(join("src", file), from, to.replace("ON", isOn));
  });
  const flags = ["--offline", "--lib", "--no-run", "--message-format=json", "--target-dir", target];
  const built = spawnSync("cargo", ["test", ...flags], { cwd: copy, encoding: "utf8", maxBuffer: 1 << 28 });
  const messages = built.stdout.trim().split("\n").filter(Boolean).map((line) => JSON.parse(line));
  const errors = messages.filter(({ message }) => message?.level === "error");
  assert.equal(built.status, 0, errors.map(({ message }) => message.rendered).join("") + built.stderr);
  return messages.findLast(({ executable }) => executable).executable;
}

function firstFailure(tests, index, check) {
  for (let first = 0; first < SEEDS; first += SEEDS_A_TRY) {
    const env = { ...process.env, GUARD_OFF: `${index}`, REINS_SEEDS: `${first}..${first + SEEDS_A_TRY}` };
    const { stdout } = spawnSync(tests, ["host::tests::faults"], { env, encoding: "utf8" });
    const found = stdout.match(new RegExp(`^${check}: seed \\d+`, "m"));
    if (found) return found[0];
  }
  return undefined;
}

const tests = build();
GUARDS.forEach(([guard, check], index) => {
  const failure = firstFailure(tests, index, check);
  console.log(`without "${guard}": ${failure ?? `${check} STILL PASSES`}`);
  if (!failure) process.exitCode = 1;
});
