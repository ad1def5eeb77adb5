/**
 * Lets one code path serve both synchronous and asynchronous functions, while the synchronous ones stay synchronous.
 */

import { types } from "node:util";

/** A value, or a promise of one. */
export type Awaitable<T> = T | PromiseLike<T>;

export function isThenable<T>(value: Awaitable<T>): value is PromiseLike<T> {
  try {
    return typeof (value as Partial<PromiseLike<T>> | null | undefined)?.then === "function";
  } catch {
    // The value is the app's, and may be a proxy or have a getter that throws.
    return false;
  }
}

/** Calls `next` with the value: at once if it is a plain value, and when it resolves if it is a promise. */
export function andThen<T, U>(value: Awaitable<T>, next: (value: T) => Awaitable<U>): Awaitable<U> {
  return isThenable(value) ? Promise.resolve(value).then(next) : next(value);
}

/**
 * Runs `fn` and calls `onSuccess` or `onFailure` when it has finished, which for a promise is when that settles.
 * The caller gets the result or the error of `fn` unchanged.
 */
export function runWithCallbacks<T>(
  fn: () => T,
  onSuccess: (value: Awaited<T>) => void,
  onFailure: (error: unknown) => void,
): T {
  const reportAndReturn = (value: Awaited<T>) => {
    onSuccess(value);
    return value;
  };
  const reportAndRethrow = (error: unknown): never => {
    onFailure(error);
    throw error;
  };

  let result: T;
  try {
    result = fn();
  } catch (error) {
    return reportAndRethrow(error);
  }
  if (isThenable(result)) return Promise.resolve(result).then(reportAndReturn, reportAndRethrow) as T;
  return reportAndReturn(result as Awaited<T>);
}

/**
 * Makes a function that runs `body` and looks like `original`: it has the same name and number of parameters. If
 * `original` is an async function then so is the wrapper, so an error in `body` becomes a rejection.
 */
export function wrapFunction<A extends unknown[], R>(
  original: (...args: A) => R,
  body: (thisValue: unknown, args: A) => unknown,
): (...args: A) => R {
  let wrapper: (...args: A) => unknown;
  if (types.isAsyncFunction(original) && !types.isGeneratorFunction(original)) {
    wrapper = async function (this: unknown, ...args: A) {
      return await body(this, args);
    };
  } else {
    wrapper = function (this: unknown, ...args: A) {
      return body(this, args);
    };
  }
  Object.defineProperties(wrapper, { name: { value: original.name }, length: { value: original.length } });
  return wrapper as (...args: A) => R;
}

/**
 * Wraps `value` in a promise if `fn` is an async function. The app expects a promise even when `fn` was never called,
 * as when a replay supplies the value.
 */
export function promiseIfAsync<T>(fn: unknown, value: T): T {
  return (types.isAsyncFunction(fn) ? Promise.resolve(value) : value) as T;
}
