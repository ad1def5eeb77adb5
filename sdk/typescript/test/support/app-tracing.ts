import { context, propagation, trace } from "@opentelemetry/api";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { BatchSpanProcessor, NodeTracerProvider, type Sampler } from "@opentelemetry/sdk-trace-node";
import type { TestContext } from "vitest";

/** The app's own OpenTelemetry, registered globally for the length of a test. */
export function registerAppTracing(
  { onTestFinished }: TestContext,
  url: string,
  sampler?: Sampler,
): NodeTracerProvider {
  const provider = new NodeTracerProvider({
    sampler,
    resource: resourceFromAttributes({ "service.name": "shop", "service.version": "4.2" }),
    spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter({ url: `${url}/v1/traces` }))],
  });
  provider.register();
  onTestFinished(async () => {
    for (const api of [trace, context, propagation]) api.disable();
    await provider.shutdown();
  });
  return provider;
}
