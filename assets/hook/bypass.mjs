// Detects AgenticROS being loaded in a way that bypasses the resolve hook, so that reins can report it.
import module from "node:module";
import vm from "node:vm";

const IMPORTS_CORE = /^(import\b.*|\}) from ["']@agenticros\/core["']/m;
const COMPILED_IMPORT_OF_CORE = /\b(require|jitiImport)\(["']@agenticros\/core["']\)/;

/**
 * @param {any} owner
 * @param {string} method The name of a method whose first argument is source code.
 * @param {RegExp} pattern
 * @param {string} problem
 */
function watch(owner, method, pattern, problem) {
  const real = owner[method];
  owner[method] = function (/** @type {unknown} */ source, /** @type {unknown[]} */ ...rest) {
    if (typeof source === "string" && source.includes("@agenticros/core") && pattern.test(source)) {
      import("./supervisor.mjs").then(({ checkIn }) => checkIn([problem]));
    }
    return real.call(this, source, ...rest);
  };
}

/** jiti compiles modules and resolves their imports itself. */
export function watchJiti() {
  watch(vm, "runInThisContext", COMPILED_IMPORT_OF_CORE, "AgenticROS is loaded with jiti, which no hook can see: use the built plugin, under Node.js 24");
}

/** Without `module.registerHooks`, the imports of a module loaded by `require()` bypass the resolve hook. */
export function watchRequire() {
  watch(module.prototype, "_compile", IMPORTS_CORE, `AgenticROS is loaded with require(), which no hook can see under Node.js ${process.versions.node}: use Node.js 24`);
}
