// The simulated devices, as data. No list is in browse-name order, so a client that trusts the server's order is caught.

/**
 * @typedef {object} FunctionSpec
 * @property {string} name
 * @property {"sensor" | "controller" | "selector" | "switch" | "cover"} kind
 * @property {number} [value]
 * @property {string} [unit]
 * @property {[number, number]} [range]
 * @property {string} [status] the status code of the value; Good if absent
 * @property {string[]} [labels] of a selector's or a switch's target
 * @property {string[]} [currentLabels] of a selector's current value
 * @property {boolean} [relative] it has ModifyTargetValueBy
 * @property {boolean} [deadTwin] it has a second TargetValue, under Operational
 * @property {boolean} [ignoresWrites] it answers Good and keeps its target
 * @property {FunctionSpec[]} [functions] a nested FunctionSet
 *
 * @typedef {{name: string, description: string, milliseconds: number}} TemplateSpec
 * @typedef {{name: string, functions: FunctionSpec[], templates?: TemplateSpec[]}} UnitSpec
 *
 * @typedef {object} DeviceSpec
 * @property {string} name
 * @property {string} displayName
 * @property {string} model
 * @property {string} serialNumber
 * @property {boolean} [identificationOnly] model and serial number are under Identification, not on the device
 * @property {UnitSpec[]} units
 */

/** @type {DeviceSpec[]} */
export const BENCH = [
  {
    name: "Rheometer",
    displayName: "Rheometer (bench 2)",
    model: "RH-20",
    serialNumber: "RH-0042",
    units: [
      {
        name: "Measuring Head",
        functions: [
          { name: "Viscosity", kind: "sensor", value: 0, unit: "mPa·s", range: [0, 5000], status: "UncertainLastUsableValue" },
          { name: "SpeedController", kind: "controller", value: 0, unit: "r/min", range: [0, 250] },
          {
            name: "Temperature",
            kind: "sensor",
            value: 23.5,
            unit: "°C",
            range: [-20, 150],
            functions: [{ name: "Jacket", kind: "sensor", value: 22.25, unit: "°C", range: [-20, 150] }],
          },
          { name: "Heater", kind: "controller", value: 25, unit: "°C", range: [15, 120] },
        ],
        templates: [
          { name: "Soak (1 h)", description: "Holds the sample for an hour.", milliseconds: 3_600_000 },
          { name: "Flow Curve (25 °C)", description: "A short ramp. Property Speed is in r/min.", milliseconds: 200 },
        ],
      },
    ],
  },
  {
    name: "Incubator",
    displayName: "Two-chamber incubator",
    model: "IN-2",
    serialNumber: "IN-0007",
    identificationOnly: true,
    units: [
      {
        name: "Upper Chamber",
        functions: [
          { name: "Temperature", kind: "sensor", value: 37, unit: "°C", range: [0, 100] },
          { name: "Heater", kind: "controller", value: 37, unit: "°C", range: [20, 60] },
          { name: "Door", kind: "cover" },
        ],
        templates: [{ name: "Overnight", description: "Incubates for 16 hours.", milliseconds: 57_600_000 }],
      },
      // ProgramManager is optional, and this unit has none.
      { name: "Lower Chamber", functions: [{ name: "Temperature", kind: "sensor", value: 30, unit: "°C", range: [0, 100] }] },
    ],
  },
];
