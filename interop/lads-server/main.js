// node main.js [--port N] [--no-anonymous] [--quirks] [--doser] [--clock-shift=SECONDS] [the switches in link.js]
//
// Prints one JSON line when ready, then answers each JSON command on stdin with one JSON line.
// Ends when stdin does, so it cannot outlive the test that started it.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { parseArgs } from "node:util";
import { shiftClock } from "./clock.js";

// node-opcua logs through the console, even while it loads, and stdout is for replies alone.
globalThis.console = new console.Console(process.stderr);
const SHIFT = { "clock-shift": { type: "string" } };
const shift = parseArgs({ options: SHIFT, strict: false }).values["clock-shift"];
if (shift) shiftClock(Number(shift));
const { ACCOUNT, startServer } = await import("./server.js");
const { LINK_SWITCHES, Link } = await import("./link.js");

const { values: options } = parseArgs({
  options: {
    quirks: { type: "boolean", default: false },
    doser: { type: "boolean", default: false },
    port: { type: "string", default: "0" },
    "no-anonymous": { type: "boolean", default: false },
    ...SHIFT,
    ...LINK_SWITCHES,
  },
});

const pki = mkdtempSync(join(tmpdir(), "lads-test-server-"));
process.on("exit", () => rmSync(pki, { recursive: true, force: true }));
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));

const link = new Link(options);
const { url, ladsNamespace, journal, records, units } = await startServer({
  port: Number(options.port),
  allowAnonymous: !options["no-anonymous"],
  pki,
  quirks: options.quirks,
  doser: options.doser,
  link,
});

/** @type {Map<string, (request: any) => object>} */
const commands = new Map([
  ["report", () => journal.report()],
  ["records", (request) => records.command(request)],
  ["link", () => link.report()],
  [
    "reset",
    () => {
      for (const unit of units) unit.reset();
      records.reset();
      journal.clear();
      link.clear();
      return {};
    },
  ],
]);

/** @param {object} message */
function print(message) {
  process.stdout.write(`${JSON.stringify(message)}\n`);
}

/** @param {string} line such as `{"command": "report"}` */
function answer(line) {
  try {
    const request = JSON.parse(line);
    const command = commands.get(request.command);
    return command ? command(request) : { error: `the commands are ${[...commands.keys()].join(", ")}` };
  } catch (error) {
    return { error: String(error) };
  }
}

print({ url, lads_namespace: ladsNamespace, ...ACCOUNT });
for await (const line of createInterface({ input: process.stdin })) print(answer(line));
process.stdout.write("", () => process.exit(0));
