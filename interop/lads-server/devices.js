// Devices and their functional units.
import { DataType } from "node-opcua";
import { addFunctions } from "./functions.js";
import { set } from "./model.js";
import { Programs } from "./programs.js";

/** @typedef {{reset(): void}} Resettable */

const PROGRAM_PARTS = [
  "ProgramManager",
  "FunctionalUnitState.StartProgram",
  "FunctionalUnitState.Stop",
  "FunctionalUnitState.Abort",
  "FunctionalUnitState.Clear",
];

/**
 * @param {import("./model.js").Model} model
 * @param {import("./journal.js").Journal} journal
 * @param {import("./bench.js").DeviceSpec[]} specs
 * @returns {Resettable[]} the units
 */
export function addDevices(model, journal, specs) {
  const deviceSet = model.space.rootFolder.objects.getFolderElementByName("DeviceSet");
  return specs.flatMap((spec) => {
    const device = model.add("LADSDeviceType", deviceSet, spec.name, { displayName: spec.displayName });
    identify(device, spec);
    model.stateMachine(device.getChildByName("DeviceState"), "LADSDeviceStateMachineType", "Operate");
    return spec.units.map((unit) => addUnit(model, journal, device.getChildByName("FunctionalUnitSet"), unit));
  });
}

/**
 * @param {import("./model.js").Model} model
 * @param {import("./journal.js").Journal} journal
 * @param {import("node-opcua").UAObject} unitSet
 * @param {import("./bench.js").UnitSpec} spec
 * @returns {Resettable}
 */
function addUnit(model, journal, unitSet, spec) {
  // Start is never bound: real servers declare it without making it executable.
  const optionals = ["FunctionSet", "FunctionalUnitState.Start", ...(spec.templates ? PROGRAM_PARTS : [])];
  const unit = model.add("FunctionalUnitType", unitSet, spec.name, { optionals });
  model.addNotifier(unitSet, unit);
  const machine = model.stateMachine(unit.getChildByName("FunctionalUnitState"), "FunctionalStateMachineType", "Stopped");

  const parts = [machine, ...addFunctions(model, unit, spec.functions)];
  if (spec.templates) parts.push(new Programs(model, journal, unit, machine, spec.templates));
  return { reset: () => parts.forEach((part) => part.reset()) };
}

/**
 * The model has these properties both under Identification and on the device, but node-opcua makes only the first.
 * @param {import("node-opcua").UAObject} device
 * @param {import("./bench.js").DeviceSpec} spec
 */
function identify(device, spec) {
  const identification = device.getChildByName("Identification");
  set(identification, "Manufacturer", DataType.LocalizedText, { text: "labgate tests" });
  set(identification, "Model", DataType.LocalizedText, { text: spec.model });
  set(identification, "SerialNumber", DataType.String, spec.serialNumber);
  if (spec.identificationOnly) return;
  for (const name of ["Manufacturer", "Model", "SerialNumber"]) {
    device.addReference({ referenceType: "HasProperty", nodeId: identification.getChildByName(name) });
  }
}
