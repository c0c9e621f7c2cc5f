declare module "lectern:lexicon/broker@0.1.0" {
  type Broker = import("./wit.js").Broker;
  export const query: Broker["query"];
  export const perform: Broker["perform"];
  export const log: Broker["log"];
}
