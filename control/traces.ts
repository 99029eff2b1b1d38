// A span for each action, by OTLP. This file is loaded only where an endpoint is set.
import { ROOT_CONTEXT, trace } from "@opentelemetry/api";
import { defaultResource, detectResources, envDetector, resourceFromAttributes } from "@opentelemetry/resources";
import { BasicTracerProvider, BatchSpanProcessor } from "@opentelemetry/sdk-trace-base";
import { messageOf } from "../base/errors.ts";
import type { Logger } from "../base/log.ts";
import { type TimedAction, timedActions } from "../base/measurements.ts";

const EXPORTERS = new Map([
  ["http/protobuf", () => import("@opentelemetry/exporter-trace-otlp-proto")],
  ["http/json", () => import("@opentelemetry/exporter-trace-otlp-http")],
]);

/** The SDK reads the other OTEL_ variables from `process.env` itself. */
export async function exportTraces(log: Logger): Promise<{ close(): Promise<void> }> {
  const { OTEL_EXPORTER_OTLP_TRACES_PROTOCOL: own, OTEL_EXPORTER_OTLP_PROTOCOL: general } = process.env;
  const protocol = own || general || "http/protobuf";
  const exporter = await EXPORTERS.get(protocol)?.();
  if (!exporter) {
    // The variable may be meant for every program on the machine, so it stops nothing.
    log.warn(
      `No traces are exported: the protocol is ${protocol}, and Belay speaks ${[...EXPORTERS.keys()].join(" and ")}.`,
    );
    return { async close() {} };
  }
  const named = defaultResource().merge(resourceFromAttributes({ "service.name": "belay" }));
  const provider = new BasicTracerProvider({
    resource: named.merge(detectResources({ detectors: [envDetector] })),
    spanProcessors: [new BatchSpanProcessor(new exporter.OTLPTraceExporter())],
  });
  const tracer = provider.getTracer("belay");

  function record(message: unknown): void {
    const { entry, run, verdict, band, stages } = message as TimedAction;
    const attributes = { "belay.entry": entry, "belay.run": run, "belay.verdict": verdict, "belay.band": band };
    // The monotonic clock drifts from the wall's, and stands still while the machine sleeps.
    const [now, offset] = [performance.now(), Date.now() - performance.now()];
    const startTime = offset + Math.min(now, ...stages.map(({ start }) => start));
    const action = tracer.startSpan(`${entry} action`, { attributes, startTime }, ROOT_CONTEXT);
    const parent = trace.setSpan(ROOT_CONTEXT, action);
    for (const { stage, start, end } of stages)
      tracer.startSpan(stage, { startTime: offset + start }, parent).end(offset + end);
    action.end(offset + now);
  }
  timedActions.subscribe(record);
  return {
    async close() {
      timedActions.unsubscribe(record);
      await provider.shutdown().catch((error: unknown) => log.warn(`The last traces were lost: ${messageOf(error)}`));
    },
  };
}
