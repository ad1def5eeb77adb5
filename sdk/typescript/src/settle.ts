/** Lets one code path serve synchronous and asynchronous functions, without making the former asynchronous. */

import { types } from "node:util";

export type Awaitable<T> = T | PromiseLike<T>;

export function isThenable<T>(value: Awaitable<T>): value is PromiseLike<T> {
  try {
    return typeof (value as Partial<PromiseLike<T>> | null | undefined)?.then === "function";
  } catch {
    return false;
  }
}

export function andThen<T, U>(value: Awaitable<T>, next: (value: T) => Awaitable<U>): Awaitable<U> {
  return isThenable(value) ? Promise.resolve(value).then(next) : next(value);
}

/** Runs `fn`, tells the observer how it ended, and passes its result or its error on untouched. */
export function settle<T>(fn: () => T, succeed: (value: Awaited<T>) => void, fail: (error: unknown) => void): T {
  const pass = (value: Awaited<T>) => {
    succeed(value);
    return value;
  };
  const rethrow = (error: unknown): never => {
    fail(error);
    throw error;
  };
  let result: T;
  try {
    result = fn();
  } catch (error) {
    return rethrow(error);
  }
  return (isThenable(result) ? Promise.resolve(result).then(pass, rethrow) : pass(result as Awaited<T>)) as T;
}

/** Gives `body` the name and arity of `original`. In place of an async function it rejects, and never throws. */
export function standIn<A extends unknown[], R>(
  original: (...args: A) => R,
  body: (self: unknown, args: A) => unknown,
): (...args: A) => R {
  const wrapper =
    types.isAsyncFunction(original) && !types.isGeneratorFunction(original)
      ? async function (this: unknown, ...args: A) {
          return await body(this, args);
        }
      : function (this: unknown, ...args: A) {
          return body(this, args);
        };
  Object.defineProperties(wrapper, { name: { value: original.name }, length: { value: original.length } });
  return wrapper as (...args: A) => R;
}

/** A promise if `fn` is an async function, for the times when it was not called after all. */
export function promisedLike<T>(fn: unknown, value: T): T {
  return (types.isAsyncFunction(fn) ? Promise.resolve(value) : value) as T;
}
