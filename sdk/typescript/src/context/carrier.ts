/** Reads and writes carriers: the W3C `traceparent`, `tracestate` and `baggage` fields of a request or a message. */

import {
  defaultTextMapSetter,
  propagation,
  ROOT_CONTEXT,
  trace,
  type Baggage,
  type Context,
  type Span,
  type TextMapGetter,
} from "@opentelemetry/api";
import { CompositePropagator, W3CBaggagePropagator, W3CTraceContextPropagator } from "@opentelemetry/core";
import { getField, getKeys } from "../values/fields.js";

const propagator = new CompositePropagator({
  propagators: [new W3CTraceContextPropagator(), new W3CBaggagePropagator()],
});

const carrierGetter: TextMapGetter<object> = { keys: getKeys, get: readCarrierText };

/** The carrier may be a `Headers`, a `Map`, or an object whose keys are in any case. */
export function readCarrier(carrier: object): Context {
  return propagator.extract(ROOT_CONTEXT, carrier, carrierGetter);
}

export function writeCarrier(span: Span, baggage: Baggage): Record<string, string> {
  const otelContext = propagation.setBaggage(trace.setSpan(ROOT_CONTEXT, span), baggage);
  const carrier = {};
  propagator.inject(otelContext, carrier, defaultTextMapSetter);
  return carrier;
}

/** A value may be text, bytes, or a list of those. Any other value counts as absent. */
function readCarrierText(carrier: object, key: string): string | undefined {
  const values = [readCarrierValue(carrier, key)].flat();
  const texts: string[] = [];
  for (const value of values) {
    if (typeof value === "string") {
      texts.push(value);
    } else if (value instanceof Uint8Array) {
      texts.push(Buffer.from(value).toString());
    } else {
      return undefined;
    }
  }
  return texts.join(",");
}

/** `key` is in lower case. */
function readCarrierValue(carrier: object, key: string): unknown {
  const getMethod = getField(carrier, "get");
  if (typeof getMethod === "function") return getMethod.call(carrier, key);

  const exactMatch = getField(carrier, key);
  if (exactMatch !== undefined && exactMatch !== null) return exactMatch;
  const keyInOtherCase = getKeys(carrier).find((name) => name.toLowerCase() === key);
  return getField(carrier, keyInOtherCase ?? key);
}
