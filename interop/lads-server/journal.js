// What the server received. Calls and writes are taken from the requests, so rejected ones count too.
import { CallRequest, WriteRequest } from "node-opcua";

/**
 * Browse names from below DeviceSet down to the node, or the id of a node that does not exist.
 * @param {import("node-opcua").AddressSpace} space
 * @param {import("node-opcua").NodeId} nodeId
 */
function pathOf(space, nodeId) {
  const names = [];
  for (let node = space.findNode(nodeId); node && node.browseName.name !== "DeviceSet"; node = node.parent) {
    names.unshift(node.browseName.name);
  }
  return names.join("/") || nodeId.toString();
}

export class Journal {
  #entries = Journal.#empty();

  static #empty() {
    return { calls: [], writes: [], runs: [], crashes: [], log_ins: [] };
  }

  /** @param {import("node-opcua").OPCUAServer} server */
  watch(server) {
    const space = server.engine.addressSpace;
    server.on("request", (request) => {
      if (request instanceof CallRequest) {
        for (const { objectId, methodId } of request.methodsToCall ?? []) {
          const method = space.findNode(methodId)?.browseName.name ?? methodId.toString();
          this.#entries.calls.push({ object: pathOf(space, objectId), method });
        }
      } else if (request instanceof WriteRequest) {
        for (const { nodeId, value } of request.nodesToWrite ?? []) {
          this.#entries.writes.push({ node: pathOf(space, nodeId), value: value.value.toJSON() });
        }
      }
    });
  }

  /** @param {object} run a program that started, with its arguments as node-opcua decoded them */
  run(run) {
    this.#entries.runs.push(run);
  }

  /** @param {string} cause a request that is known to kill real servers */
  crash(cause) {
    this.#entries.crashes.push(cause);
  }

  /**
   * @param {string} user
   * @param {boolean} accepted
   */
  logIn(user, accepted) {
    this.#entries.log_ins.push({ user, accepted });
  }

  report() {
    return this.#entries;
  }

  clear() {
    this.#entries = Journal.#empty();
  }
}
