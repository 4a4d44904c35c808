// Switches that make the link as awkward as some real servers do, and a record that shows that they took effect.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { BrowseNextRequest, BrowseRequest, MessageSecurityMode, NodeId, NodeIdType, ReadRequest } from "node-opcua";

export const LINK_SWITCHES = {
  "small-limits": { type: "boolean", default: false },
  "small-pages": { type: "boolean", default: false },
  "large-reply": { type: "boolean", default: false },
  "string-ids": { type: "boolean", default: false },
  "shift-namespaces": { type: "boolean", default: false },
  "other-host": { type: "boolean", default: false },
  "no-security": { type: "boolean", default: false },
  "short-tokens": { type: "boolean", default: false },
  certificates: { type: "string" },
};

/** @typedef {Record<keyof LINK_SWITCHES, boolean | string>} Switches */

const PADDING = `<UANodeSet xmlns="http://opcfoundation.org/UA/2011/03/UANodeSet.xsd">
<NamespaceUris><Uri>urn:labgate:padding</Uri></NamespaceUris>
<Models><Model ModelUri="urn:labgate:padding" Version="1.0.0" PublicationDate="2020-01-01T00:00:00Z"/></Models>
</UANodeSet>`;

export class Link {
  #switches;
  #seen = Link.#empty();

  static #empty() {
    return { sessions: [], largest_read: 0, largest_browse: 0, continuations: 0, string_ids: 0, longest_array: 0, longest_string: 0 };
  }

  /** @param {Switches} switches */
  constructor(switches) {
    this.#switches = switches;
  }

  /**
   * Changes the options for `OPCUAServer`.
   * @param {import("node-opcua").OPCUAServerOptions} options
   * @param {string} folder for temporary files
   */
  configure(options, folder) {
    if (this.#switches["small-limits"]) {
      options.serverCapabilities.operationLimits = { maxNodesPerRead: 7, maxNodesPerBrowse: 3 };
    }
    if (this.#switches["small-pages"]) options.serverCapabilities.maxBrowseContinuationPoints = 2;
    // A loopback address too, but the server does not listen there.
    if (this.#switches["other-host"]) options.hostname = "127.0.0.2";
    if (this.#switches["no-security"]) options.securityModes = [MessageSecurityMode.None];
    if (this.#switches["short-tokens"]) options.defaultSecureTokenLifetime = 2500;
    if (this.#switches.certificates) {
      options.certificateFile = join(this.#switches.certificates, "chain.pem");
      options.privateKeyFile = join(this.#switches.certificates, "key.pem");
    }
    if (this.#switches["shift-namespaces"]) {
      const padding = join(folder, "padding.xml");
      writeFileSync(padding, PADDING);
      options.nodeset_filename = options.nodeset_filename.toSpliced(1, 0, padding);
    }
    return options;
  }

  /** @param {import("./model.js").Model} model before it has devices */
  nameNodes(model) {
    if (!this.#switches["string-ids"]) return;
    let count = 0;
    for (const namespace of [model.space.getOwnNamespace(), model.vendor]) {
      const manager = namespace._nodeIdManager;
      const construct = manager.constructNodeId.bind(manager);
      const next = () => new NodeId(NodeIdType.STRING, `|var|PLC."Größe °C";i=${++count}`, namespace.index);
      manager.constructNodeId = (options) => (options.nodeId ? construct(options) : next());
    }
  }

  /** @param {import("node-opcua").OPCUAServer} server with its devices */
  watch(server) {
    if (this.#switches["large-reply"]) {
      // Every client reads the NamespaceArray.
      const space = server.engine.addressSpace;
      for (let index = 0; index < 1200; index++) space.registerNamespace(`urn:labgate:filler:${index}`);
      space.registerNamespace(`urn:labgate:${"long".repeat(100_000)}`);
    }
    server.on("session_activated", ({ channel }, token) => {
      const policy = channel.securityPolicy.split("#")[1];
      this.#seen.sessions.push({ mode: MessageSecurityMode[channel.securityMode], policy, token: token.schema.name });
    });
    server.on("request", (request) => this.#request(request));
    server.on("response", (response) => {
      const seen = this.#seen;
      for (const result of response.results ?? []) {
        const values = result.value?.value;
        if (!Array.isArray(values)) continue;
        seen.longest_array = Math.max(seen.longest_array, values.length);
        for (const value of values) seen.longest_string = Math.max(seen.longest_string, value?.length ?? 0);
      }
    });
  }

  /** @param {object} request before the server acts on it */
  #request(request) {
    const seen = this.#seen;
    if (request instanceof ReadRequest) {
      seen.largest_read = Math.max(seen.largest_read, request.nodesToRead.length);
      seen.string_ids += request.nodesToRead.filter(({ nodeId }) => nodeId.identifierType === NodeIdType.STRING).length;
    } else if (request instanceof BrowseRequest) {
      seen.largest_browse = Math.max(seen.largest_browse, request.nodesToBrowse.length);
      if (this.#switches["small-pages"]) request.requestedMaxReferencesPerNode = 2;
    } else if (request instanceof BrowseNextRequest) {
      seen.continuations++;
    }
  }

  report() {
    return this.#seen;
  }

  clear() {
    this.#seen = Link.#empty();
  }
}
