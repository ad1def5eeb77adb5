/** Loading this under replay puts the guards in place. Otherwise it does nothing. */

import { syncBuiltinESMExports } from "node:module";
import { guardChildren } from "./children.js";
import { guardNetwork } from "./network.js";
import { isReplaying } from "./protocol.js";

if (isReplaying) {
  guardNetwork();
  guardChildren();
  syncBuiltinESMExports();
}
