import { Gauge, type GaugeConfiguration, type Registry } from "prom-client";

/** Makes gauges in this registry that share their labels, or the way in which they are collected. */
export const gaugesIn =
  (registry: Registry, shared: Pick<GaugeConfiguration<string>, "labelNames" | "collect">) =>
  (name: string, help: string): Gauge =>
    new Gauge({ name, help, registers: [registry], ...shared });
