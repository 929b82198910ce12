// Answers imports of AgenticROS's core, and of its transport factory, with supervised stand-ins.
import { createHash } from "node:crypto";
import { renameSync, writeFileSync } from "node:fs";

/** @typedef {import("node:module").ResolveFnOutput} Resolved */

const here = new URL(".", import.meta.url).href;
/** The folders of the cores seen so far. @type {Set<string>} */
const cores = new Set();
/** @type {Map<string, string>} */
const standIns = new Map();

const CORE_NAMES = "runMission, listRobots, listAllCapabilities, resolveRobotFromArgs, applyCachedSkillRefs";

/**
 * Writes the stand-in to a real file, because `require()` cannot load a module that exists only in a hook.
 * @param {string} realUrl
 * @param {string} wrapper The export of supervisor.mjs that wraps it.
 * @param {string} names The exports that the wrapper replaces.
 * @returns {Resolved}
 */
function standIn(realUrl, wrapper, names) {
  let url = standIns.get(realUrl);
  if (!url) {
    url = `${here}stand-in-${createHash("sha256").update(realUrl).digest("hex").slice(0, 16)}.mjs`;
    const real = JSON.stringify(realUrl);
    const draft = new URL(`${url}.${process.pid}`);
    writeFileSync(
      draft,
      `import * as real from ${real};\nimport { ${wrapper} } from "./supervisor.mjs";\n` +
        `export * from ${real};\nexport const { ${names} } = ${wrapper}(real);\n`,
    );
    renameSync(draft, new URL(url));
    standIns.set(realUrl, url);
  }
  return { url, format: "module", shortCircuit: true };
}

/**
 * @param {string} specifier
 * @param {string | undefined} parentUrl
 * @param {Resolved} resolved
 * @returns {Resolved}
 */
function redirect(specifier, parentUrl, resolved) {
  if (parentUrl?.startsWith(here) || resolved.url.startsWith(here)) return resolved;
  if (specifier === "@agenticros/core") {
    cores.add(new URL(".", resolved.url).href);
    return standIn(resolved.url, "superviseCore", CORE_NAMES);
  }
  const isFactory = [...cores].some((core) => resolved.url === `${core}transport/factory.js`);
  return isFactory ? standIn(resolved.url, "superviseFactory", "createTransport") : resolved;
}

/**
 * Serves as both the synchronous and the asynchronous kind of resolve hook.
 * @template {Resolved | Promise<Resolved>} R
 * @param {string} specifier
 * @param {import("node:module").ResolveHookContext} context
 * @param {(specifier: string, context: import("node:module").ResolveHookContext) => R} next
 * @returns {R}
 */
export function resolve(specifier, context, next) {
  const { parentURL } = context;
  const resolved = next(specifier, context);
  return /** @type {R} */ (
    "then" in resolved
      ? resolved.then((later) => redirect(specifier, parentURL, later))
      : redirect(specifier, parentURL, resolved)
  );
}
