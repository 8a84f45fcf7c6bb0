"""The kinds of panel, and what the dashboards share.

No panel has field overrides, because Grafana's published schema refuses most of their values. A unit would then apply
to the step axis or to a whole table too, so shares are multiplied by 100 in the query.
"""

from typing import Any

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries, trend
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat, QueryEditorMode

from .queries import PLACEHOLDER, columns, or_placeholder

PAGE = "http://127.0.0.1:9847"
"""The chart replaces this with the configured address."""
RUN_PAGE = PAGE + "/#run=${run:percentencode}&split=${split:percentencode}"

_SOURCE = style.DataSourceRef(type_val="prometheus", uid="${datasource}")
_TAG = "rolloutwatch"


def board(name: str, description: str, alerts: str, since: str = "6h") -> dashboard.Dashboard:
    """`alerts` matches those to mark on the time charts."""
    annotation = (
        dashboard.AnnotationQuery()
        .name("Alerts")
        .datasource(_SOURCE)
        .enable(True)
        .icon_color("red")
        .expr(f'max_over_time(ALERTS{{alertstate="firing", {alerts}}}[$__interval])')
        .title_format("{{alertname}}")
        .tag_keys("severity,run,split,source")  # Tags are shown as text, whereas an annotation's text is HTML.
    )
    others = dashboard.DashboardLink("Dashboards").type(model.DashboardLinkType.DASHBOARDS).tags([_TAG])
    return (
        dashboard.Dashboard(f"rolloutwatch / {name}")
        .uid(f"rolloutwatch-{name.lower()}")
        .description(description)
        .tags([_TAG])
        .time(f"now-{since}", "now")
        .refresh("1m")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .annotation(annotation)
        .link(others.keep_time(True).include_vars(True))
    )


def variable(label: str, series: str, default: str | None = None) -> dashboard.QueryVariable:
    choice = (
        dashboard.QueryVariable(label)
        .label(label.capitalize())
        .datasource(_SOURCE)
        .query(f"label_values({series}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )
    return choice.current(model.VariableOption(text=default, value=default)) if default else choice


def link(title: str, url: str) -> dashboard.DashboardLink:
    return dashboard.DashboardLink(title).type(model.DashboardLinkType.LINK).url(url).target_blank(url.startswith(PAGE))


def number(title: str, description: str, query: str, unit: str = "none", red_from: float | None = None) -> stat.Panel:
    steps = [model.Threshold(color="text")] + ([model.Threshold(value=red_from, color="red")] if red_from else [])
    return (
        stat.Panel()
        .title(title)
        .description(description)
        .datasource(_SOURCE)
        .with_target(_target(query).instant())
        .unit(unit)
        .thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .graph_mode(style.BigValueGraphMode.NONE)
        .span(4)
        .height(4)
    )


def over_time(
    title: str, description: str, queries: dict[str, str], unit: str = "short", *, stacked: bool = False
) -> timeseries.Panel:
    """`queries` are by legend."""
    panel = timeseries.Panel().unit(unit)
    for letter, (legend, query) in zip("ABCD", queries.items(), strict=False):
        panel.with_target(_target(query, letter).range().legend_format(legend))
    _draw(panel, title, description, stacked)
    return panel


def by_step(title: str, description: str, query: str, label: str = "column", *, stacked: bool = False) -> trend.Panel:
    """One line for each value of `label`. A Trend panel needs a single frame whose x is numeric and ascending.

    An empty answer has no fields, and the panel would say "Unable to find field". So the query adds a placeholder row,
    which is filtered out again. That leaves an x without values, for which the panel says "No data".
    """
    x = _corner("step", label)
    is_placeholder = {"fieldName": "step", "config": {"id": "equal", "options": {"value": PLACEHOLDER}}}
    panel = (
        trend.Panel()
        .with_target(_target(or_placeholder(query, "step", label)).instant().format(PromQueryFormat.TABLE))
        .with_transformation(_transform("filterByValue", type="exclude", match="any", filters=[is_placeholder]))
        .with_transformation(_pivot("step", label))
        .with_transformation(
            _transform("convertFieldType", conversions=[{"targetField": x, "destinationType": "number"}])
        )
        .with_transformation(_transform("sortBy", sort=[{"field": x}]))
        .x_field(x)
        .max_data_points(100)  # Sets $__interval, and so the cost of the subqueries. Every step is still drawn.
        .data_links([link("Examples from this step", RUN_PAGE + "&step=${__data.fields[0].numeric}")])
    )
    _draw(panel, title, description, stacked)
    return panel.draw_style(style.GraphDrawStyle.BARS) if stacked else panel


def listing(title: str, description: str, query: str, labels: list[str], value: str | None = None) -> table.Panel:
    """A row for each series. `value` names the column of values, which is otherwise hidden."""
    return _table(title, description, query).with_transformation(
        _transform(
            "organize",
            excludeByName={"Time": True, "Value": value is None},
            indexByName={name: place for place, name in enumerate([*labels, "Value"])},
            renameByName={"Value": value} if value else {},
        )
    )


def comparison(title: str, description: str, label: str, queries: dict[str, str]) -> table.Panel:
    """A row for each value of `label`, and a column for each query."""
    first = _corner(label, "column")
    order = {name: place for place, name in enumerate([first, *queries])}
    return (
        _table(title, description, columns(queries))
        .with_transformation(_pivot(label, "column"))
        .with_transformation(_transform("sortBy", sort=[{"field": first}]))
        .with_transformation(_transform("organize", excludeByName={}, indexByName=order, renameByName={first: label}))
    )


def _target(query: str, letter: str = "A") -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(letter).datasource(_SOURCE).editor_mode(QueryEditorMode.CODE).expr(query)


def _table(title: str, description: str, query: str) -> table.Panel:
    target = _target(query).instant().format(PromQueryFormat.TABLE)
    return (
        table.Panel().title(title).description(description).datasource(_SOURCE).with_target(target).span(12).height(8)
    )


def _draw(panel: timeseries.Panel | trend.Panel, title: str, description: str, stacked: bool) -> None:
    legend = common.VizLegendOptions().show_legend(True).display_mode(style.LegendDisplayMode.LIST)
    panel.title(title).description(description).datasource(_SOURCE).span(12).height(8).axis_soft_min(0)
    panel.legend(legend.placement(style.LegendPlacement.BOTTOM))
    panel.tooltip(common.VizTooltipOptions().mode(style.TooltipDisplayMode.MULTI).sort(style.SortOrder.DESCENDING))
    if stacked:
        panel.stacking(common.StackingConfig().mode(style.StackingMode.PERCENT).group("A")).fill_opacity(80)


def _transform(name: str, **options: Any) -> model.DataTransformerConfig:
    return model.DataTransformerConfig(id_val=name, options=options)


def _pivot(rows: str, across: str) -> model.DataTransformerConfig:
    return _transform("groupingToMatrix", rowField=rows, columnField=across, valueField="Value", emptyValue="null")


def _corner(rows: str, across: str) -> str:
    """What Grafana calls the first field of a pivoted table."""
    return f"{rows}\\{across}"
