// `reins attach` puts this file in NODE_OPTIONS, so every Node.js process below reins runs it. The file does
// nothing until one imports AgenticROS. No file of the hook may have a top-level await: OpenClaw
// would then load its plugin in a way that no hook sees.
import module from "node:module";
import { watchJiti, watchRequire } from "./bypass.mjs";
import { resolve } from "./resolver.mjs";

watchJiti();
if (module.registerHooks) {
  module.registerHooks({ resolve });
} else {
  module.register("./resolver.mjs", import.meta.url);
  watchRequire();
}
