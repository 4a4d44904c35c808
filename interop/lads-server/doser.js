// A device with the optional parts of LADS: a lock, sub-states, run ids, and controllers with modes and with parts.
import { coerceLocalizedText, DataType, StatusCodes } from "node-opcua";
import { acceptAnyWrite, analog } from "./functions.js";
import { set } from "./model.js";
import { switches } from "./records.js";

/**
 * @typedef {import("./model.js").Model} Model
 * @typedef {import("./devices.js").Resettable} Resettable
 * @typedef {import("node-opcua").UAObject} UAObject
 */

const MODES = {
  Speed: { value: 10, unit: "r/min", range: [0, 600] },
  Flow: { value: 1, unit: "mL/min", range: [0, 60] },
};
const NEWTONS = { value: 1, unit: "N", range: [0, 100] };
const CONTROLLER_PARTS = ["ControlFunctionState.Start", "ControlFunctionState.Stop"];

/**
 * @param {Model} model
 * @returns {Resettable[]}
 */
export function addDoser(model) {
  const deviceSet = model.space.rootFolder.objects.getFolderElementByName("DeviceSet");
  const device = model.add("LADSDeviceType", deviceSet, "Doser");
  model.stateMachine(device.getChildByName("DeviceState"), "LADSDeviceStateMachineType", "Operate");
  const parts = ["StartProgram", "Stop", "Abort", "RunningStateMachine"].map((name) => `FunctionalUnitState.${name}`);
  const optionals = ["FunctionSet", "ProgramManager", ...parts];
  const unit = model.add("FunctionalUnitType", device.getChildByName("FunctionalUnitSet"), "Line", { optionals });
  const functionSet = unit.getChildByName("FunctionSet");
  const lock = addLock(unit.getChildByName("Lock"));
  return [lock, addPrograms(model, unit, lock), ...addPump(model, functionSet), ...addPress(model, functionSet)];
}

/** @param {UAObject} node */
function addLock(node) {
  let isTaken = false;
  const isForeign = () => switches.has("foreign_lock");
  const take = (/** @type {boolean} */ taken) => {
    isTaken = taken;
    set(node, "Locked", DataType.Boolean, taken || isForeign());
  };
  const bind = (/** @type {string} */ name, /** @type {() => boolean} */ isAllowed, /** @type {() => void} */ action) =>
    node.getMethodByName(name).bindMethod(async (_inputs, _context) => {
      const status = isAllowed() ? 0 : -1;
      if (status === 0) action();
      return { statusCode: StatusCodes.Good, outputArguments: [{ dataType: DataType.Int32, value: status }] };
    });
  bind("InitLock", () => !isTaken && !isForeign(), () => take(true));
  bind("RenewLock", () => isTaken, () => {});
  bind("ExitLock", () => isTaken, () => take(false));
  bind("BreakLock", () => isTaken || isForeign(), () => {
    switches.delete("foreign_lock");
    take(false);
  });
  return {
    reset: () => take(false),
    refusal() {
      if (isForeign()) return { statusCode: StatusCodes.BadLocked };
      return switches.has("requires_lock") && !isTaken ? { statusCode: StatusCodes.BadRequiresLock } : undefined;
    },
  };
}

/**
 * A run stays in the sub-state that its template is named after, with its result open, until it is stopped.
 * @param {Model} model
 * @param {UAObject} unit
 * @param {ReturnType<typeof addLock>} lock
 * @returns {Resettable}
 */
function addPrograms(model, unit, lock) {
  const node = unit.getChildByName("FunctionalUnitState");
  const machine = model.stateMachine(node, "FunctionalStateMachineType", "Stopped");
  const running = model.stateMachine(node.getChildByName("RunningStateMachine"), "RunningStateMachineType", "Idle");
  const manager = unit.getChildByName("ProgramManager");
  for (const name of ["Execute", "Held", "Complete"]) {
    model.add("ProgramTemplateType", manager.getChildByName("ProgramTemplateSet"), name);
  }
  const results = [];
  let runs = 0;

  const start = (/** @type {string} */ template) => {
    const runId = `id-${++runs}`;
    const result = model.add("ResultType", manager.getChildByName("ResultSet"), `Result ${runs}`, { optionals: ["DeviceProgramRunId"] });
    set(result, "DeviceProgramRunId", DataType.String, runId);
    set(result, "Started", DataType.DateTime, new Date());
    set(result, "Stopped", DataType.DateTime, new Date("1601-01-01T00:00:00Z"));
    results.push(result);
    machine.enter("Running");
    running.enter(template);
    if (switches.has("internal_error")) return { statusCode: StatusCodes.BadInternalError };
    if (switches.has("unexpected_error")) return { statusCode: StatusCodes.BadUnexpectedError };
    return { statusCode: StatusCodes.Good, outputArguments: [{ dataType: DataType.String, value: runId }] };
  };
  const stop = () => {
    if (switches.has("refuses_stop")) return { statusCode: StatusCodes.BadInvalidState };
    machine.enter("Stopped");
    if (switches.has("ends_before_stop")) return { statusCode: StatusCodes.BadInvalidState };
  };
  machine.bind("StartProgram", ["Stopped"], ([template]) => lock.refusal() ?? start(template.value));
  machine.bind("Stop", ["Running"], () => lock.refusal() ?? stop());
  machine.bind("Abort", ["Running", "Stopped"], () => lock.refusal() ?? machine.enter("Aborted"));
  return {
    reset() {
      for (const result of results.splice(0)) model.space.deleteNode(result);
      machine.reset();
      running.reset();
    },
  };
}

/**
 * @param {Model} model
 * @param {UAObject} controller
 */
function startable(model, controller) {
  const machine = model.stateMachine(controller.getChildByName("ControlFunctionState"), "FunctionalStateMachineType", "Stopped");
  machine.bind("Start", ["Stopped"], () => machine.enter("Running"));
  machine.bind("Stop", ["Running"], () => machine.enter("Stopped"));
  return machine;
}

/**
 * @param {Model} model
 * @param {UAObject} functionSet
 * @returns {Resettable[]}
 */
function addPump(model, functionSet) {
  const pump = model.add("MultiModeAnalogControlFunctionType", functionSet, "Pump", { optionals: CONTROLLER_PARTS });
  const labels = Object.keys(MODES).map((text) => coerceLocalizedText(text));
  set(pump.getChildByName("CurrentMode"), "EnumStrings", DataType.LocalizedText, labels);
  const values = Object.entries(MODES).flatMap(([name, spec]) => {
    const mode = model.add("ControllerParameterType", pump.getChildByName("ControllerModeSet"), name);
    acceptAnyWrite(mode.getChildByName("TargetValue"), spec);
    return [analog(mode, "TargetValue", spec), analog(mode, "CurrentValue", spec)];
  });
  const reset = () => set(pump, "CurrentMode", DataType.UInt32, 0);
  reset();
  return [startable(model, pump), ...values, { reset }];
}

/**
 * @param {Model} model
 * @param {UAObject} functionSet
 * @returns {Resettable[]}
 */
function addPress(model, functionSet) {
  const press = model.add("AnalogControlFunctionWithComposedTargetValueType", functionSet, "Press", { optionals: CONTROLLER_PARTS });
  const total = press.getChildByName("TargetValue");
  total.accessLevel = total.userAccessLevel = 1;
  const parts = ["Base", "Amplitude"].map((browseName) => {
    const componentOf = press.getChildByName("TargetValueSet");
    const options = { browseName, componentOf, dataType: "Double", engineeringUnitsRange: { low: 0, high: 100 }, engineeringUnits: { displayName: "N" } };
    acceptAnyWrite(model.vendor.addAnalogDataItem(options), NEWTONS);
    return analog(componentOf, browseName, NEWTONS);
  });
  return [startable(model, press), analog(press, "TargetValue", NEWTONS), analog(press, "CurrentValue", NEWTONS), ...parts];
}
