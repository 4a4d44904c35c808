// Small tools for building LADS nodes from the official NodeSet.
import { DataType, StatusCodes } from "node-opcua";

/** @typedef {import("node-opcua").UAObject} UAObject */

export class Model {
  /** @param {import("node-opcua").AddressSpace} space */
  constructor(space) {
    this.space = space;
    this.di = space.getNamespace("http://opcfoundation.org/UA/DI/");
    this.lads = space.getNamespace("http://opcfoundation.org/UA/LADS/");
    this.vendor = space.registerNamespace("urn:labgate:test-devices");
  }

  /**
   * Adds an instance of a vendor subtype of a LADS type, as real servers do.
   * @param {string} ladsType
   * @param {UAObject} parent
   * @param {string} name
   * @param {object} [options] more options for `instantiate`
   * @returns {UAObject}
   */
  add(ladsType, parent, name, options = {}) {
    const browseName = `Test${ladsType}`;
    const type =
      this.vendor.findObjectType(browseName) ??
      this.vendor.addObjectType({ browseName, subtypeOf: this.lads.findObjectType(ladsType) });
    return type.instantiate({ browseName: { name, namespaceIndex: this.vendor.index }, componentOf: parent, ...options });
  }

  /**
   * Lets events bubble from the child, which makes a hierarchical browse of the parent return it twice.
   * @param {UAObject} parent
   * @param {UAObject} child
   */
  addNotifier(parent, child) {
    parent.setEventNotifier(1);
    child.setEventNotifier(1);
    parent.addReference({ referenceType: "HasNotifier", nodeId: child });
  }

  /**
   * A state machine that reports LADS states by the ids they have in their type.
   * @param {UAObject} node
   * @param {string} ladsType the type that declares the states
   * @param {string} initial
   */
  stateMachine(node, ladsType, initial) {
    return new StateMachine(node, this.lads.findObjectType(ladsType), initial);
  }
}

export class StateMachine {
  #node;
  #type;
  #initial;

  /**
   * @param {UAObject} node
   * @param {import("node-opcua").UAObjectType} type
   * @param {string} initial
   */
  constructor(node, type, initial) {
    this.#node = node;
    this.#type = type;
    this.#initial = initial;
    this.reset();
  }

  reset() {
    this.enter(this.#initial);
  }

  /** @param {string} state */
  enter(state) {
    this.state = state;
    const current = this.#node.getChildByName("CurrentState");
    set(current, "Id", DataType.NodeId, this.#type.getChildByName(state).nodeId);
    current.setValueFromSource({ dataType: DataType.LocalizedText, value: { text: state } });
  }

  /**
   * Makes a method executable. One that is never bound stays declared, with Executable false.
   * @param {string} method
   * @param {string[]} from the states in which it is valid
   * @param {(inputs: import("node-opcua").Variant[]) => import("node-opcua").CallMethodResultOptions | void} action
   */
  bind(method, from, action) {
    // node-opcua picks the calling convention by the number of parameters.
    this.#node.getMethodByName(method).bindMethod(async (inputs, _context) => {
      if (!from.includes(this.state)) return { statusCode: StatusCodes.BadInvalidState };
      return action(inputs) ?? { statusCode: StatusCodes.Good };
    });
  }
}

/**
 * Sets the variable that is a child of a node.
 * @param {import("node-opcua").BaseNode} node
 * @param {string} child
 * @param {DataType} dataType
 * @param {unknown} value
 * @param {import("node-opcua").StatusCode} [status]
 */
export function set(node, child, dataType, value, status = StatusCodes.Good) {
  const arrayType = Array.isArray(value) ? "Array" : "Scalar";
  const variable = node.getChildByName(child);
  if (!variable) throw new Error(`${node.browseName} has no ${child}`);
  variable.setValueFromSource({ dataType, arrayType, value }, status);
}
