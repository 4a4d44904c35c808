// The values and files of a result.
import { DataType, StatusCodes, VariantArrayType } from "node-opcua";
import { set } from "./model.js";

/**
 * @typedef {import("./model.js").Model} Model
 * @typedef {import("node-opcua").UAObject} UAObject
 * @typedef {{name: string, mimeType: string, content: Buffer}} FileSpec
 */

const READ_ONLY = 1;

/**
 * As on real servers, two files have one name and no extension. The second takes several reads.
 * @type {FileSpec[]}
 */
const FILES = [
  { name: "../Flow curve", mimeType: "application/json", content: Buffer.from('{"points": 2}') },
  { name: "../Flow curve", mimeType: "text/csv", content: Buffer.from(Array.from({ length: 40_000 }, (_, row) => `${row}\n`).join("")) },
];

/**
 * @param {Model} model
 * @param {UAObject} result
 */
export function addValues(model, result) {
  const variables = result.getChildByName("VariableSet");
  const step = model.vendor.addObject({ browseName: "Step 1", componentOf: variables });
  const add = (componentOf, browseName, dataType, value, status = StatusCodes.Good) =>
    model.vendor.addVariable({ componentOf, browseName, dataType }).setValueFromSource({ dataType, value }, status);
  add(step, "Viscosity", DataType.Double, 412.5);
  add(step, "Torque", DataType.Double, 0.25, StatusCodes.UncertainSensorNotAccurate);
  add(variables, "ASM", DataType.String, JSON.stringify({ measurements: Array(20_000).fill(412.5) }));
}

/**
 * @param {Model} model
 * @param {UAObject} result
 * @param {Set<string>} switches
 */
export function addFiles(model, result, switches) {
  const fileSet = result.getChildByName("FileSet");
  FILES.forEach((spec, index) => {
    const entry = model.add("ResultFileType", fileSet, `File ${index + 1}`, { optionals: ["File"] });
    set(entry, "Name", DataType.String, spec.name);
    set(entry, "MimeType", DataType.String, spec.mimeType);
    const missing = switches.has("short_file") && index === 0 ? 1 : 0;
    serve(entry.getChildByName("File"), spec.content, spec.content.length + missing);
  });
  if (switches.has("false_file")) {
    const entry = model.add("ResultFileType", fileSet, "File 3");
    const valve = model.vendor.addObject({ browseName: "File", componentOf: entry });
    const standard = (name) => ({ browseName: { name, namespaceIndex: 0 } });
    for (const name of ["Open", "Read", "Close"]) model.vendor.addMethod(valve, standard(name));
    model.vendor.addVariable({ ...standard("Size"), propertyOf: valve, dataType: DataType.UInt64 });
  }
}

/**
 * @param {UAObject} file
 * @param {Buffer} content
 * @param {number} size
 */
function serve(file, content, size) {
  file.getChildByName("Size").setValueFromSource({ dataType: DataType.UInt64, arrayType: VariantArrayType.Scalar, value: [0, size] });
  const positions = new Map();
  let handles = 0;
  const good = (...outputArguments) => ({ statusCode: StatusCodes.Good, outputArguments });
  const bind = (name, action) =>
    file.getMethodByName(name).bindMethod(async (inputs, _context) => action(...inputs.map((input) => input.value)));
  bind("Open", (mode) => {
    if (mode !== READ_ONLY) return { statusCode: StatusCodes.BadNotWritable };
    positions.set(++handles, 0);
    return good({ dataType: DataType.UInt32, value: handles });
  });
  bind("Read", (handle, length) => {
    if (!positions.has(handle)) return { statusCode: StatusCodes.BadInvalidArgument };
    const piece = content.subarray(positions.get(handle), positions.get(handle) + length);
    positions.set(handle, positions.get(handle) + piece.length);
    return good({ dataType: DataType.ByteString, value: piece });
  });
  bind("Close", (handle) => (positions.delete(handle) ? good() : { statusCode: StatusCodes.BadInvalidArgument }));
}
