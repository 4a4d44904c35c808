// The OPC UA server: its listener, certificates and log-in.
import { once } from "node:events";
import { createServer } from "node:net";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { OPCUACertificateManager, OPCUAServer, RegisterServerMethod, setWarningLogger } from "node-opcua";
import { BENCH } from "./bench.js";
import { addDevices } from "./devices.js";
import { addDoser } from "./doser.js";
import { Journal } from "./journal.js";
import { Model } from "./model.js";
import { Records } from "./records.js";
import { addQuirkyDevice } from "./quirks.js";

// Instantiating the official types prints hundreds of lines about nodes that have two parents.
setWarningLogger(() => {});

const LOOPBACK = "127.0.0.1";

export const ACCOUNT = { user: "operator", password: "test-only-Passw0rd" };

// In this order LADS gets namespace index 6. Most servers have it at 5, which a client must not assume.
const NODESETS = ["", "Di.", "IA.", "AMB.", "Machinery.", "LADS."].map((name) =>
  fileURLToPath(import.meta.resolve(`node-opcua-nodesets/nodesets/Opc.Ua.${name}NodeSet2.xml`)),
);

/** node-opcua advertises the port that it was given, so it cannot be given 0. */
async function freePort() {
  const probe = createServer().listen(0, LOOPBACK);
  await once(probe, "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  return port;
}

/** @param {{port: number, allowAnonymous: boolean, pki: string, quirks: boolean, doser: boolean, link: import("./link.js").Link}} options */
export async function startServer({ port, allowAnonymous, pki, quirks, doser, link }) {
  const journal = new Journal();
  const certificates = (/** @type {string} */ folder) =>
    new OPCUACertificateManager({ rootFolder: join(pki, folder), automaticallyAcceptUnknownCertificate: true });
  const options = {
    host: LOOPBACK,
    hostname: LOOPBACK,
    port: port || (await freePort()),
    registerServerMethod: RegisterServerMethod.HIDDEN,
    serverInfo: { applicationUri: "urn:labgate:lads-test-server", applicationName: { text: "LADS test server" } },
    serverCertificateManager: certificates("server"),
    userCertificateManager: certificates("users"),
    nodeset_filename: NODESETS,
    // A killed client leaves its session open, and one server serves many tests.
    maxConnectionsPerEndpoint: 200,
    serverCapabilities: { maxSessions: 200 },
    allowAnonymous,
    userManager: {
      isValidUser(user, password) {
        const accepted = user === ACCOUNT.user && password === ACCOUNT.password;
        journal.logIn(user, accepted);
        return accepted;
      },
    },
  };
  const server = new OPCUAServer(link.configure(options, pki));
  await server.initialize();

  const model = new Model(server.engine.addressSpace);
  link.nameNodes(model);
  const units = addDevices(model, journal, BENCH);
  const records = new Records(server);
  if (quirks) units.push(...addQuirkyDevice(model, journal));
  if (doser) units.push(...addDoser(model));
  journal.watch(server);
  link.watch(server);
  await server.start();
  return { url: `opc.tcp://${LOOPBACK}:${options.port}`, ladsNamespace: model.lads.index, journal, records, units };
}
