// Shows that each check of the fault simulation fails when its guard is taken away. It builds a
// copy of the crate in which a variable switches one guard off, so the real source has no switch.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

// Each entry is a guard, its check, the seed that the search begins with, and an edit. If a change
// to the simulation makes the search slow, put in the seeds that this script prints.
// An edit is a file, text that occurs in it once, and its replacement, in which `ON` is the switch.
const GUARDS = [
  ["a console resumes only the stream that it was reading", "ConsolesCatchUp", 19,
    ["host/hub.rs", "since.stream == *stream", "!ON || since.stream == *stream"]],
  ["a stop is resent", "NoStopIsLost", 0,
    ["link/outbox.rs", "*sent_mono_ms + age_ms", "ON && *sent_mono_ms + age_ms"]],
  ["a stop that is not stored says so", "NoStopIsLost", 168,
    ["control/stops.rs", "(!durable).then_some", "(ON && !durable).then_some"]],
  ["a command's id is remembered", "NoCommandRunsTwice", 0,
    ["control/commands.rs", "get_mut(&command.command_id)", "get_mut(&command.command_id).filter(|_| ON)"]],
  ["a start command expires", "NoStartRunsLate", 140,
    ["control/starts.rs", "> guard.expires_at_uptime_ms", "> guard.expires_at_uptime_ms && ON"]],
  ["a start command is checked against what its operator saw", "NoStartOverridesANewerStop", 4,
    ["control/starts.rs", "self.stopped_since(guard.seen.seq, targets, &robots)", "self.stopped_since(guard.seen.seq, targets, &robots).filter(|_| ON)"]],
  ["a stored start command that is refused is undone", "NoDispatchOnAHaltedRobot", 306,
    ["control/rollback.rs", "allowed.is_err()", "ON && allowed.is_err()"]],
  ["an attempt is refused after a cancel", "NoDispatchAfterACancel", 16,
    ["control/admission/stages.rs", "if token.cancelled {", "if ON && token.cancelled {"]],
  ["an attempt is held during a pause", "NoDispatchWhilePaused", 4,
    ["control/admission/stages.rs", "token.paused.then_some", "(ON && token.paused).then_some"]],
  ["an attempt is checked against the robot that it addresses", "NoDispatchOnAHaltedRobot", 5,
    ["control/admission/stages.rs", "control.halt_reason(id)?",
      "control.halt_reason(id).filter(|_| ON || matches!(request.kind, RequestKind::AgentCall { .. }))?"]],
  ["an agent's call is checked against the robots that it addresses", "NoDispatchOnAHaltedRobot", 2,
    ["control/admission/stages.rs", 'return refuse_until_a_human_acts(&cause, "release it");',
      'return refuse_until_a_human_acts(&cause, "release it").filter(|_| ON);']],
  ["a debit is stored before its round", "RoundsNeverFall", 741,
    ["host/shared_ledger.rs", "insert.execute(params![row.key(), next.version, Json::of(row).text()])?;",
      "if ON || !matches!(write, LedgerWrite::DebitAgent(_)) { insert.execute(params![row.key(), next.version, Json::of(row).text()])?; }"]],
  ["a round is checked against the budget", "RoundsStayWithinBudget", 48,
    ["control/objective.rs", "_ if record.rounds_started", "_ if ON && record.rounds_started"]],
  ["a start command is called lost only once it has expired", "AnswersAreTrue", 93,
    ["link/outbox.rs", "past || stream != stream_now", "!ON || past || stream != stream_now"]],
  ["odometry grows too old to believe", "NeverStillWhileMoving", 33,
    ["ros/machine/sensors.rs", "now < expiry", "now < expiry || !ON"]],
  ["an active goal is movement", "NeverStillWhileMoving", 2,
    ["ros/machine/robot/status.rs", "_ if !goals.is_empty()", "_ if ON && !goals.is_empty()"]],
  ["a halt is confirmed only once the robot is at rest", "OnlyTheRobotConfirmsAHalt", 11,
    ["ros/machine/stopping.rs", "true => is_at_rest &&", "true => (is_at_rest || !ON) &&"]],
  ["a request that the policy asks about needs a grant", "NoDispatchWithoutApproval", 0,
    ["control/admission/stages.rs", "if is_exempt ||", "if is_exempt || !ON ||"]],
  ["a grant is spent by its dispatch", "OneDispatchForOneApproval", 142,
    ["control/admission/mod.rs", "self.spend_grant(&id, is_admitted);", "if ON { self.spend_grant(&id, is_admitted); }"]],
  ["a grant covers only the inputs that were shown", "OnlyShownInputsAreDispatched", 41,
    ["control/approvals.rs", "let is_valid = is_as_shown", "let is_valid = (is_as_shown || !ON)"]],
  ["a stop ends the grants before it", "NoApprovalOutlivesAStop", 37,
    ["control/approvals.rs", "stopped.is_none()", "(stopped.is_none() || !ON)"]],
  ["a release takes off only its operator's lock", "NoLockIsLiftedByAnother", 0,
    ["control/lockout.rs", "!lock.belongs_to(by, *verified)", "ON && !lock.belongs_to(by, *verified)"]],
];
const SEEDS_A_TRY = 2;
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
  GUARDS.forEach(([, , , [file, from, to]], index) => {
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

function firstFailure(tests, index, check, likelySeed) {
  for (let tried = 0; tried < SEEDS; tried += SEEDS_A_TRY) {
    const first = (likelySeed + tried) % SEEDS;
    const env = { ...process.env, GUARD_OFF: `${index}`, REINS_SEEDS: `${first}..${first + SEEDS_A_TRY}` };
    const { stdout } = spawnSync(tests, ["host::tests::faults"], { env, encoding: "utf8" });
    const found = stdout.match(new RegExp(`^${check}: seed \\d+`, "m"));
    if (found) return found[0];
  }
  return undefined;
}

const tests = build();
GUARDS.forEach(([guard, check, likelySeed], index) => {
  const failure = firstFailure(tests, index, check, likelySeed);
  console.log(`without "${guard}": ${failure ?? `${check} STILL PASSES`}`);
  if (!failure) process.exitCode = 1;
});
