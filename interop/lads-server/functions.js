// Sensors, controllers and covers.
import { coerceLocalizedText, DataType, makeEUInformation, Range, StatusCodes } from "node-opcua";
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
    optionals: ["ControlFunctionState.Start", "ControlFunctionState.StartWithTargetValue", "ControlFunctionState.Stop"],
    setUp(model, node, spec) {
      const machine = model.stateMachine(node.getChildByName("ControlFunctionState"), "FunctionalStateMachineType", "Stopped");
      const target = () => node.getChildByName("TargetValue").readValue().value.value;
      const start = () => {
        machine.enter("Running");
        set(node, "CurrentValue", DataType.Double, target());
      };
      machine.bind("Start", ["Stopped"], start);
      machine.bind("StartWithTargetValue", ["Stopped"], ([{ value }]) => {
        set(node, "TargetValue", DataType.Double, value);
        start();
      });
      machine.bind("Stop", ["Running"], () => machine.enter("Stopped"));
      if (spec.relative) {
        const inputArguments = [{ name: "Value", dataType: DataType.Double }];
        model.vendor.addMethod(node, { browseName: "ModifyTargetValueBy", inputArguments }).bindMethod(async ([{ value }], _context) => {
          set(node, "TargetValue", DataType.Double, target() + value);
          return { statusCode: StatusCodes.Good };
        });
      }
      if (spec.deadTwin) addDeadTwin(model, node);
      const parts = [machine, analog(node, "TargetValue", spec), analog(node, "CurrentValue", spec)];
      acceptAnyWrite(node.getChildByName("TargetValue"), spec);
      return parts;
    },
  },
  // Its state machine is left empty, as that of a real viscometer's spindle is.
  selector: {
    type: "MultiStateDiscreteControlFunctionType",
    optionals: [],
    setUp: (_model, node, spec) =>
      [["TargetValue", spec.labels], ["CurrentValue", spec.currentLabels]].map(([name, labels]) => {
        set(node.getChildByName(name), "EnumStrings", DataType.LocalizedText, labels.map((text) => coerceLocalizedText(text)));
        return discrete(node, name, DataType.UInt32, 0, spec);
      }),
  },
  switch: {
    type: "TwoStateDiscreteControlFunctionType",
    optionals: [],
    setUp: (_model, node, spec) =>
      ["TargetValue", "CurrentValue"].map((name) => {
        set(node.getChildByName(name), "FalseState", DataType.LocalizedText, { text: spec.labels[0] });
        set(node.getChildByName(name), "TrueState", DataType.LocalizedText, { text: spec.labels[1] });
        return discrete(node, name, DataType.Boolean, false, spec);
      }),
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
export function analog(node, name, { value, unit, range, status = "Good" }) {
  const variable = node.getChildByName(name);
  set(variable, "EURange", DataType.ExtensionObject, range ? new Range({ low: range[0], high: range[1] }) : null);
  set(variable, "EngineeringUnits", DataType.ExtensionObject, unit ? makeEUInformation("", unit, unit) : null);
  const reset = () => set(node, name, DataType.Double, value, StatusCodes[status]);
  reset();
  return { reset };
}

/**
 * @param {UAObject} node
 * @param {string} name
 * @param {DataType} dataType
 * @param {number | boolean} value
 * @param {FunctionSpec} spec
 * @returns {Resettable}
 */
function discrete(node, name, dataType, value, spec) {
  if (name === "TargetValue") acceptAnyWrite(node.getChildByName(name), spec);
  const reset = () => set(node, name, dataType, value);
  reset();
  return { reset };
}

/**
 * Real servers answer Good to a value out of range, and to NaN.
 * @param {import("node-opcua").UAVariable} variable
 * @param {FunctionSpec} spec
 */
export function acceptAnyWrite(variable, { ignoresWrites }) {
  variable.accessLevel = variable.userAccessLevel = 3;
  variable.isValueInRange = () => StatusCodes.Good;
  if (ignoresWrites) variable.writeValue = (...inputs) => inputs.at(-1)(null, StatusCodes.Good);
}

/**
 * A writable TargetValue under Operational that is connected to nothing.
 * @param {Model} model
 * @param {UAObject} node
 */
function addDeadTwin(model, node) {
  const group = node.getChildByName("Operational") ?? model.vendor.addObject({ browseName: "Operational", componentOf: node });
  model.vendor.addVariable({ browseName: "TargetValue", componentOf: group, dataType: "Double", value: { dataType: DataType.Double, value: 0 } });
}
