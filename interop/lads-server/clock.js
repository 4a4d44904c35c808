// A wrong clock for the whole process.

/**
 * Must run before node-opcua loads, which notes the time as it does.
 * @param {number} seconds
 */
export function shiftClock(seconds) {
  const trueNow = Date.now;
  const now = () => trueNow() + 1000 * seconds;
  Date.now = now;
  globalThis.Date = new Proxy(Date, {
    construct: (type, inputs, subtype) => Reflect.construct(type, inputs.length ? inputs : [now()], subtype),
  });
}
