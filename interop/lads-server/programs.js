// A unit's templates, runs and results.
import { DataType, StatusCodes } from "node-opcua";
import { set } from "./model.js";
import { switches } from "./records.js";
import { addFiles, addValues } from "./results.js";

/** @typedef {import("./bench.js").TemplateSpec} TemplateSpec */

const LATE_MS = 300;
const RESULT_PARTS = ["SupervisoryJobId", "SupervisoryTaskId", "ProgramTemplate.DeviceTemplateId"];

/**
 * The named fields of each structure, or null unless node-opcua decoded them all as that type.
 * @param {any[]} structures
 * @param {string} type
 * @param {string[]} fields
 */
function decoded(structures, type, fields) {
  if (!structures.every((structure) => structure?.schema?.name === type)) return null;
  const member = (/** @type {string} */ field) => field[0].toLowerCase() + field.slice(1);
  return structures.map((structure) => Object.fromEntries(fields.map((field) => [field, structure[member(field)]])));
}

/**
 * @param {import("node-opcua").UAObject} node
 * @param {TemplateSpec} template
 */
function describeTemplate(node, template) {
  set(node, "DeviceTemplateId", DataType.String, template.name);
  set(node, "Description", DataType.LocalizedText, { text: template.description });
}

export class Programs {
  #model;
  #journal;
  #machine;
  #templates;
  #unitName;
  #resultSet;
  /** @type {import("node-opcua").UAObject[]} */
  #results = [];
  #timer;
  #lateFiles;
  // Survives a reset, so that a run id never comes back for a client that kept it.
  #runs = 0;

  /**
   * @param {import("./model.js").Model} model
   * @param {import("./journal.js").Journal} journal
   * @param {import("node-opcua").UAObject} unit
   * @param {import("./model.js").StateMachine} machine
   * @param {TemplateSpec[]} templates
   */
  constructor(model, journal, unit, machine, templates) {
    this.#model = model;
    this.#journal = journal;
    this.#machine = machine;
    this.#templates = templates;
    this.#unitName = unit.browseName.name;

    const manager = unit.getChildByName("ProgramManager");
    this.#resultSet = manager.getChildByName("ResultSet");
    for (const template of templates) {
      const options = { optionals: ["DeviceTemplateId"] };
      describeTemplate(model.add("ProgramTemplateType", manager.getChildByName("ProgramTemplateSet"), template.name, options), template);
    }

    machine.bind("StartProgram", ["Stopped"], (inputs) => this.#start(inputs.map((input) => input.value)));
    machine.bind("Stop", ["Running"], () => this.#end("Stopped"));
    machine.bind("Abort", ["Running"], () => this.#end("Aborted"));
    machine.bind("Clear", ["Aborted"], () => machine.enter("Stopped"));
  }

  reset() {
    clearTimeout(this.#lateFiles);
    clearTimeout(this.#timer);
    for (const result of this.#results.splice(0)) this.#model.space.deleteNode(result);
  }

  /** @param {any[]} inputs the five arguments of StartProgram */
  #start([templateId, rawProperties, jobId, taskId, rawSamples]) {
    const properties = decoded(rawProperties ?? [], "KeyValueType", ["Key", "Value"]);
    const samples = decoded(rawSamples ?? [], "SampleInfoType", ["ContainerId", "SampleId", "Position", "CustomData"]);
    if (!properties || !samples) return { statusCode: StatusCodes.BadTypeMismatch };

    const template = this.#templates.find(({ name }) => name === templateId);
    if (!template) return this.#crash(`unknown template ${JSON.stringify(templateId)}`);
    if (samples.length === 0) return this.#crash("no samples");

    const runId = switches.has("same_run_id") ? "Run-0" : `Run-${++this.#runs}`;
    // node-opcua refuses a second child of one name only if it is given the parent at once.
    const result = this.#model.add("ResultType", undefined, runId, { optionals: RESULT_PARTS });
    result.addReference({ referenceType: "HasComponent", isForward: false, nodeId: this.#resultSet });
    describeTemplate(result.getChildByName("ProgramTemplate"), template);
    set(result, "Properties", DataType.ExtensionObject, rawProperties ?? []);
    set(result, "Samples", DataType.ExtensionObject, rawSamples);
    set(result, "SupervisoryJobId", DataType.String, jobId);
    set(result, "SupervisoryTaskId", DataType.String, taskId);
    set(result, "Started", DataType.DateTime, new Date());
    set(result, "Stopped", DataType.DateTime, new Date("1601-01-01T00:00:00Z"));
    this.#results.push(result);

    this.#journal.run({ unit: this.#unitName, run_id: runId, template: templateId, properties, samples, job_id: jobId, task_id: taskId });
    this.#machine.enter("Running");
    this.#timer = setTimeout(() => this.#end("Stopped"), template.milliseconds);
    return { statusCode: StatusCodes.Good, outputArguments: [{ dataType: DataType.String, value: runId }] };
  }

  /**
   * Real servers answer Good and then die. This one answers the same, and stays up to tell.
   * @param {string} cause
   */
  #crash(cause) {
    this.#journal.crash(cause);
    return { statusCode: StatusCodes.Good, outputArguments: [{ dataType: DataType.String, value: "" }] };
  }

  /** @param {string} state */
  #end(state) {
    clearTimeout(this.#timer);
    if (state === "Aborted" && switches.has("abort_deletes")) this.#model.space.deleteNode(this.#results.pop());
    else if (!switches.has("late_end")) this.#finish(this.#results.at(-1));
    this.#machine.enter(state);
  }

  /** @param {import("node-opcua").UAObject} result */
  #finish(result) {
    addValues(this.#model, result);
    const files = () => addFiles(this.#model, result, switches);
    if (switches.has("late_files")) this.#lateFiles = setTimeout(files, LATE_MS);
    else files();
    set(result, "Stopped", DataType.DateTime, new Date());
  }
}
