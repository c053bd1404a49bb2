/** The kinds of panel that the dashboard is made of. */

import * as bargauge from "@grafana/grafana-foundation-sdk/bargauge";
import * as common from "@grafana/grafana-foundation-sdk/common";
import * as dashboard from "@grafana/grafana-foundation-sdk/dashboard";
import * as prometheus from "@grafana/grafana-foundation-sdk/prometheus";
import * as stat from "@grafana/grafana-foundation-sdk/stat";
import * as timeseries from "@grafana/grafana-foundation-sdk/timeseries";

export const datasource = { type: "prometheus", uid: "$datasource" };

export interface PanelSpec {
  readonly title: string;
  readonly description: string;
  /** A Grafana unit id. */
  readonly unit: string;
  /** Out of 24. */
  readonly span: number;
  /** PromQL, by legend. */
  readonly queries: Readonly<Record<string, string>>;
  /** What an empty panel says. */
  readonly empty?: string;
  /** From this value on it is red. */
  readonly alarmAt?: number;
}

export function figure(spec: PanelSpec): stat.PanelBuilder {
  return describe(new stat.PanelBuilder(), spec, "instant")
    .height(4)
    .graphMode(common.BigValueGraphMode.None)
    .reduceOptions(lastValue())
    .thresholds(thresholds("text", spec));
}

export function bars(spec: PanelSpec): bargauge.PanelBuilder {
  // A lone bar goes unnamed unless it has a display name of its own.
  const [legend = ""] = Object.keys(spec.queries);
  return describe(new bargauge.PanelBuilder(), spec, "instant")
    .displayName(legend.replace(/\{\{(\w+)\}\}/g, (_, label) => `\${__field.labels.${label}}`))
    .displayMode(common.BarGaugeDisplayMode.Basic)
    .orientation(common.VizOrientation.Horizontal)
    .reduceOptions(lastValue())
    .thresholds(thresholds("blue", spec));
}

export function lines(spec: PanelSpec): timeseries.PanelBuilder {
  return describe(new timeseries.PanelBuilder(), spec, "range")
    .showPoints(common.VisibilityMode.Never)
    .legend(
      new common.VizLegendOptionsBuilder()
        .showLegend(true)
        .displayMode(common.LegendDisplayMode.List)
        .placement(common.LegendPlacement.Bottom),
    )
    .tooltip(
      new common.VizTooltipOptionsBuilder().mode(common.TooltipDisplayMode.Multi).sort(common.SortOrder.Descending),
    );
}

export function stacked(spec: PanelSpec): timeseries.PanelBuilder {
  return lines(spec).fillOpacity(35).stacking(new common.StackingConfigBuilder().mode(common.StackingMode.Normal));
}

function describe<Builder extends stat.PanelBuilder | bargauge.PanelBuilder | timeseries.PanelBuilder>(
  panel: Builder,
  spec: PanelSpec,
  mode: "instant" | "range",
): Builder {
  panel
    .title(spec.title)
    .description(spec.description)
    .datasource(datasource)
    .unit(spec.unit)
    .min(0)
    .span(spec.span)
    .height(8);
  if (spec.empty !== undefined) panel.noValue(spec.empty);
  for (const [i, [legend, expr]] of Object.entries(spec.queries).entries()) {
    const query = new prometheus.DataqueryBuilder().refId("ABCDEF".charAt(i)).expr(expr).legendFormat(legend);
    panel.withTarget(query[mode]());
  }
  return panel;
}

function lastValue(): common.ReduceDataOptionsBuilder {
  return new common.ReduceDataOptionsBuilder().calcs(["lastNotNull"]);
}

function thresholds(color: string, { alarmAt }: PanelSpec): dashboard.ThresholdsConfigBuilder {
  const alarm = alarmAt === undefined ? [] : [{ value: alarmAt, color: "red" }];
  return new dashboard.ThresholdsConfigBuilder()
    .mode(dashboard.ThresholdsMode.Absolute)
    .steps([{ value: null, color }, ...alarm]);
}
