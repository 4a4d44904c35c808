// Sensors, analog controllers and covers.
import { DataType, makeEUInformation, Range, StatusCodes } from "node-opcua";
import { set } from "./model.js";

/**
 * @typedef {import("./bench.js").FunctionSpec} FunctionSpec
 * @typedef {import("./devices.js").Resettable} Resettable
 * @typedef {import("./model.js").Model} Model
 * @typedef {import("node-opcua").UAObject} UAObject
 * @typedef {{type: string, optionals: string[], setUp(model: Model, node: UAObject, spec: FunctionSpec): Resettable[]}} Kind
 */

/** @type {Record<FunctionSpec["kind"], Kind>} */
const KINDS = {
  sensor: {
    type: "AnalogScalarSensorFunctionType",
    optionals: [],
    setUp: (_model, node, spec) => [analog(node, "SensorValue", spec)],
  },
  controller: {
    type: "AnalogControlFunctionType",
    optionals: ["ControlFunctionState.Start", "ControlFunctionState.Stop"],
    setUp(model, node, spec) {
      const machine = model.stateMachine(node.getChildByName("ControlFunctionState"), "FunctionalStateMachineType", "Stopped");
      machine.bind("Start", ["Stopped"], () => machine.enter("Running"));
      machine.bind("Stop", ["Running"], () => machine.enter("Stopped"));
      return [machine, analog(node, "TargetValue", spec), analog(node, "CurrentValue", spec)];
    },
  },
  cover: {
    type: "CoverFunctionType",
    optionals: ["CoverState.Open", "CoverState.Close"],
    setUp(model, node) {
      const machine = model.stateMachine(node.getChildByName("CoverState"), "CoverStateMachineType", "Closed");
      machine.bind("Open", ["Closed", "Opened"], () => machine.enter("Opened"));
      machine.bind("Close", ["Closed", "Opened"], () => machine.enter("Closed"));
      return [machine];
    },
  },
};

/**
 * Fills the FunctionSet of a unit or of a function.
 * @param {Model} model
 * @param {UAObject} owner
 * @param {FunctionSpec[]} specs
 * @returns {Resettable[]}
 */
export function addFunctions(model, owner, specs) {
  const functionSet = owner.getChildByName("FunctionSet");
  return specs.flatMap((spec) => {
    const kind = KINDS[spec.kind];
    const optionals = spec.functions ? [...kind.optionals, "FunctionSet"] : kind.optionals;
    const node = model.add(kind.type, functionSet, spec.name, { optionals });
    model.addNotifier(functionSet, node);
    return [...kind.setUp(model, node, spec), ...(spec.functions ? addFunctions(model, node, spec.functions) : [])];
  });
}

/**
 * @param {UAObject} node
 * @param {string} name
 * @param {FunctionSpec} spec
 * @returns {Resettable}
 */
function analog(node, name, { value, unit, range: [low, high], status = "Good" }) {
  const variable = node.getChildByName(name);
  set(variable, "EURange", DataType.ExtensionObject, new Range({ low, high }));
  set(variable, "EngineeringUnits", DataType.ExtensionObject, makeEUInformation("", unit, unit));
  const reset = () => set(node, name, DataType.Double, value, StatusCodes[status]);
  reset();
  return { reset };
}
