// A device with the faults seen on real LADS servers, and with the parts of LADS that those servers lack.
import { DataType, StatusCodes } from "node-opcua";
import { addFunctions } from "./functions.js";
import { set } from "./model.js";

/**
 * @typedef {import("./model.js").Model} Model
 * @typedef {import("node-opcua").UAObject} UAObject
 */

const CELSIUS = { unit: "°C", range: [20, 80] };

/** @type {import("./bench.js").FunctionSpec[]} */
const FUNCTIONS = [
  { name: "Heater", kind: "controller", value: 25, ...CELSIUS, relative: true, deadTwin: true },
  { name: "Stuck", kind: "controller", value: 25, ...CELSIUS, ignoresWrites: true },
  { name: "Spindle", kind: "selector", labels: ["LV-1", "LV-2", "RV-7"], currentLabels: ["a", "b", "c"] },
  { name: "Lamp", kind: "switch", labels: ["Dark", "Lit"] },
  { name: "Door", kind: "cover" },
  { name: "Shear", kind: "sensor", value: 1.5, status: "GoodDependentValueChanged" },
  {
    name: "Weight",
    kind: "sensor",
    value: 12.5,
    unit: "g",
    range: [0, 200],
    status: "UncertainSensorNotAccurate",
    functions: [{ name: "Pan", kind: "controller", value: 22, ...CELSIUS }],
  },
];

/** After the unit says Stopped: the result's end time, and then its file. */
const LATE_MS = { stopped: 1500, file: 200 };

/**
 * @param {Model} model
 * @param {import("./journal.js").Journal} journal
 * @returns {import("./devices.js").Resettable[]}
 */
export function addQuirkyDevice(model, journal) {
  const deviceSet = model.space.rootFolder.objects.getFolderElementByName("DeviceSet");
  const device = model.add("LADSDeviceType", deviceSet, "Workstation", { optionals: ["DeviceState.GotoSleep", "DeviceState.GotoOperate"] });
  const power = model.stateMachine(device.getChildByName("DeviceState"), "LADSDeviceStateMachineType", "Operate");
  power.bind("GotoSleep", ["Operate", "Sleep"], () => power.enter("Sleep"));
  power.bind("GotoOperate", ["Sleep"], () => power.enter("Operate"));

  const methods = ["Start", "StartProgram", "Stop", "Abort", "Clear"].map((name) => `FunctionalUnitState.${name}`);
  const optionals = ["FunctionSet", "ProgramManager", "SupportedPropertiesSet", ...methods];
  const unit = model.add("FunctionalUnitType", device.getChildByName("FunctionalUnitSet"), "Cell", { optionals });
  const functions = addFunctions(model, unit, FUNCTIONS);
  const part = (/** @type {string[]} */ ...path) => path.reduce((node, name) => node.getChildByName(name), unit);

  for (const [name, variable] of [
    ["Temperature", part("FunctionSet", "Heater", "TargetValue")],
    ["Enabled", part("FunctionSet", "Heater", "IsEnabled")],
  ]) {
    model.add("SupportedPropertyType", part("SupportedPropertiesSet"), name).addReference({ referenceType: "Organizes", nodeId: variable });
  }
  addVendorMethods(model, part("FunctionalUnitState"));
  return [power, ...functions, addSloppyPrograms(model, journal, unit)];
}

/**
 * @param {Model} model
 * @param {UAObject} machine
 */
function addVendorMethods(model, machine) {
  const inputArguments = [
    { name: "SampleId", dataType: DataType.String },
    { name: "Repeats", dataType: DataType.Byte },
    { name: "Masses", dataType: DataType.Float, valueRank: 1 },
  ];
  const good = async (_inputs, _context) => ({ statusCode: StatusCodes.Good });
  model.vendor.addMethod(machine, { browseName: "RegisterWeight", inputArguments }).bindMethod(good);
  const tare = model.vendor.addMethod(machine, { browseName: "SetTare", inputArguments: inputArguments.slice(0, 1) });
  tare.bindMethod(good);
  set(tare, "InputArguments", DataType.ExtensionObject, null);
}

/**
 * A run lasts until Stop or Abort. Stop leaves the controllers running and completes the result late; Abort deletes it.
 * @param {Model} model
 * @param {import("./journal.js").Journal} journal
 * @param {UAObject} unit
 */
function addSloppyPrograms(model, journal, unit) {
  const machine = model.stateMachine(unit.getChildByName("FunctionalUnitState"), "FunctionalStateMachineType", "Stopped");
  const manager = unit.getChildByName("ProgramManager");
  model.add("ProgramTemplateType", manager.getChildByName("ProgramTemplateSet"), "Measure");
  const results = [];
  let timer;
  let runs = 0;

  machine.bind("Start", ["Stopped"], ([properties]) =>
    properties.value?.length ? { statusCode: StatusCodes.BadInternalError } : machine.enter("Running"),
  );
  machine.bind("StartProgram", ["Stopped"], () => {
    const runId = `Sloppy-${++runs}`;
    results.push(model.add("ResultType", manager.getChildByName("ResultSet"), runId));
    set(results.at(-1), "Started", DataType.DateTime, new Date());
    set(results.at(-1), "Stopped", DataType.DateTime, new Date("1601-01-01T00:00:00Z"));
    machine.enter("Running");
    return { statusCode: StatusCodes.Good, outputArguments: [{ dataType: DataType.String, value: runId }] };
  });
  machine.bind("Stop", ["Running"], () => {
    machine.enter("Stopped");
    const result = results.at(-1);
    if (!result) return;
    timer = setTimeout(() => {
      set(result, "Stopped", DataType.DateTime, new Date());
      timer = setTimeout(() => {
        model.vendor.addObject({ browseName: "Report", componentOf: result.getChildByName("FileSet") });
        journal.run({ completed: result.browseName.name });
      }, LATE_MS.file);
    }, LATE_MS.stopped);
  });
  machine.bind("Abort", ["Running"], () => {
    for (const result of results.splice(-1)) model.space.deleteNode(result);
    machine.enter("Aborted");
  });
  machine.bind("Clear", ["Aborted"], () => machine.enter("Stopped"));
  return {
    reset() {
      clearTimeout(timer);
      for (const result of results.splice(0)) model.space.deleteNode(result);
      machine.reset();
    },
  };
}
