// The component's entry point. It runs where this SDK is the `sdk` folder beside a `lexicon.js`.

import * as broker from "lectern:lexicon/broker@0.1.0";

import lexicon from "../../lexicon.js";
import { reconcilerOf } from "./guest.js";

export const reconciler = reconcilerOf(lexicon, broker);
