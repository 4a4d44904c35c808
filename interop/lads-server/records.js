// The `records` command: switches for the ways in which results go wrong, and history and events on demand.
import { DataType, DataValue, ServiceFault, StatusCodes } from "node-opcua";
import { set } from "./model.js";

/**
 * The switches that are on, until the next reset.
 * - late_files: the files come a moment after the unit has stopped
 * - late_end: Stop leaves the result unfinished
 * - abort_deletes: Abort deletes the result
 * - same_run_id: every run is called Run-0
 * - short_file: the first file has a byte less than its Size
 * - false_file: one File is no FileType, though it has the same methods
 * - no_subscriptions: CreateSubscription is refused
 * Those of the doser:
 * - refuses_stop: Stop is refused, and the run goes on
 * - ends_before_stop: Stop is refused, because the run has just ended
 * - internal_error, unexpected_error: StartProgram acts, and then answers with that status
 * - requires_lock: the unit's methods want its lock held
 * - foreign_lock: another client holds the lock
 * @type {Set<string>}
 */
export const switches = new Set();

const HISTORY_START = Date.parse("2026-01-01T00:00:00Z");

export class Records {
  #space;
  #capabilities;
  #subscriptions;
  /** @type {string | undefined} */
  #historyFault;
  /** @type {DataValue[]} */
  #history = [];

  /** @param {import("node-opcua").OPCUAServer} server */
  constructor(server) {
    this.#space = server.engine.addressSpace;
    this.#capabilities = server.engine.serverCapabilities;
    this.#subscriptions = this.#capabilities.maxSubscriptionsPerSession;
    const extractDataValues = ({ startTime, endTime }, _most, _reversed, _reverseValues, done) =>
      done(null, this.#history.filter(({ sourceTimestamp }) => sourceTimestamp >= startTime && sourceTimestamp < endTime));
    this.#space.installHistoricalDataNode(this.#ofRheometer("FunctionSet", "Viscosity", "SensorValue"), {
      historian: { push: async () => {}, extractDataValues },
    });
    const readHistory = server._on_HistoryReadRequest.bind(server);
    server._on_HistoryReadRequest = (message, channel) => {
      if (!this.#historyFault) return readHistory(message, channel);
      const responseHeader = { serviceResult: StatusCodes[this.#historyFault] };
      channel.send_response("MSG", new ServiceFault({ responseHeader }), message);
    };
  }

  reset() {
    this.#history = [];
    this.#historyFault = undefined;
    this.command({ switches: [] });
  }

  /**
   * @param {object} request
   * @param {string[]} [request.switches]
   * @param {[number | string, string][]} [request.history] the rheometer's viscosity: a value and a status for each second
   * @param {[string, number][]} [request.events] messages and severities, sent in one burst
   * @param {string} [request.job_id] what another client writes into the rheometer's results
   * @param {string} [request.history_fault] the status of the service fault that answers every history read
   */
  command({ switches: wanted, history, events = [], job_id: jobId, history_fault: historyFault }) {
    this.#historyFault = historyFault ?? this.#historyFault;
    if (wanted) {
      switches.clear();
      for (const name of wanted) switches.add(name);
      this.#capabilities.maxSubscriptionsPerSession = switches.has("no_subscriptions") ? 0 : this.#subscriptions;
    }
    if (history) {
      this.#history = history.map(([value, status], second) => {
        const dataType = typeof value === "string" ? DataType.String : DataType.Double;
        const sourceTimestamp = new Date(HISTORY_START + 1000 * second);
        return new DataValue({ value: { dataType, value }, statusCode: StatusCodes[status], sourceTimestamp });
      });
    }
    for (const [message, severity] of events) {
      // The standard has LocalizedText here, but real servers send a String.
      this.#space.rootFolder.objects.server.raiseEvent("BaseEventType", {
        message: { dataType: DataType.String, value: message },
        severity: { dataType: DataType.UInt16, value: severity },
      });
    }
    if (jobId) {
      const results = this.#ofRheometer("ProgramManager", "ResultSet").getComponents();
      for (const result of results) set(result, "SupervisoryJobId", DataType.String, jobId);
    }
    return {};
  }

  /** @param {string[]} path */
  #ofRheometer(...path) {
    const devices = this.#space.rootFolder.objects.getFolderElementByName("DeviceSet");
    const names = ["Rheometer", "FunctionalUnitSet", "Measuring Head", ...path];
    return names.reduce((node, name) => node.getChildByName(name), devices);
  }
}
