// One test's mosquitto, with the shipped ACL, and its operators.
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { eventually, listening } from "./world.mjs";

const ACL = fileURLToPath(new URL("../../../assets/mosquitto/reins.acl", import.meta.url));
const PASSWORD = "for-tests";

export class Site {
  static async start(world) {
    const site = Object.assign(new Site(), { world, port: 1900 + world.domain });
    const [passwords, configuration] = ["passwords", "mosquitto.conf"].map((name) => join(world.home, name));
    writeFileSync(passwords, ["dock", "lead", "technician"].map((user) => `${user}:${PASSWORD}\n`).join(""));
    execFileSync("mosquitto_passwd", ["-U", passwords]);
    // The namespace has no other user for mosquitto to become.
    writeFileSync(configuration, `user root\nlistener ${site.port} 127.0.0.1\npassword_file ${passwords}\nacl_file ${ACL}\n`);
    world.start(["/usr/sbin/mosquitto", "-c", configuration]);
    world.env.REINS_BROKER_PASSWORD = PASSWORD;
    await listening(site.port);
    return site;
  }

  url(user) {
    return `mqtt://${user}@127.0.0.1:${this.port}/yard`;
  }

  get runnerFlags() {
    return ["--broker", this.url("dock")];
  }

  /** Runs a headless command as this operator, through the broker alone. */
  as(user, ...args) {
    return this.world.reins(...args, "--runner", this.url(user));
  }

  joined() {
    return eventually(async () => (await this.as("lead", "ls")).status === 0, "the runner joins the site");
  }
}
