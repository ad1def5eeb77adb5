/** Changes a framework's objects, while keeping the parts of them that the adapter knows nothing about. */

export type Method = (...args: unknown[]) => unknown;

/** Routes calls of one object's method through `wrapper`. This does nothing if the object has no such method. */
export function wrapMethod(
  target: unknown,
  name: string | symbol,
  wrapper: (original: Method, ...args: never[]) => unknown,
): void {
  if (typeof target !== "object" || target === null) return;
  const method: unknown = Reflect.get(target, name);
  if (typeof method !== "function") return;

  const original = (method as Method).bind(target);
  const wrapped = (...args: never[]) => wrapper(original, ...args);
  Object.defineProperty(target, name, { value: wrapped, writable: true, configurable: true });
}

/**
 * Like `{ ...source, ...changes }`, but keeps the prototype and the hidden properties that identify a framework's
 * tools.
 */
export function copyWith<T extends object>(source: T, changes: object): T {
  const descriptors: PropertyDescriptorMap = Object.getOwnPropertyDescriptors(source);
  for (const [key, value] of Object.entries(changes as Record<string, unknown>)) {
    const enumerable = descriptors[key]?.enumerable ?? true;
    descriptors[key] = { value, enumerable, writable: true, configurable: true };
  }
  return Object.create(Object.getPrototypeOf(source) as object | null, descriptors) as T;
}
