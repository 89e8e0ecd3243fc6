// A model: how its states move, what its sensors read, and where it settles.

import { follow, get } from "../api.js";
import { MOST_ARROWS, stateDiagram } from "../charts/diagram.js";
import { floorMap } from "../charts/floor-map.js";
import { axis, plot } from "../charts/plot.js";
import { h, href } from "../dom.js";
import { counted, duration, number, percent } from "../format.js";
import { colour, stateColour } from "../theme.js";
import { bars, card, chip, empty, facts } from "../widgets.js";

export function modelPage(main, { model }, signal) {
  document.title = "Models · streamfilter";
  let drawing;
  follow("models", {}, signal, {
    async update({ models }) {
      drawing?.abort();
      drawing = new AbortController();
      const until = AbortSignal.any([signal, drawing.signal]);
      const name = model ?? models[0].model;
      const about = await get("model", { model: name }).catch((error) => error);
      if (until.aborted) return;
      const tabs = models.length > 1 && h("nav.switch", { "aria-label": "Models" }, models.map((each) =>
        h("a", { href: href("model", { model: each.model }), "aria-current": each.model === name && "page" }, each.model)));
      main.replaceChildren(h("div.heading", null, h("div", null, h("p.small", null, "Model"), h("h1", null, name)), tabs));
      if (about instanceof Error) main.append(h("section.card", null, empty("This model cannot be shown", about.message)));
      else show(main, about, until);
    },
  });
}

function show(main, about, signal) {
  const { drawn = [], stationary, map } = about;
  const colourOf = (name) => stateColour(drawn.indexOf(name));
  const [figure, sensors] = [h("div.stack"), h("div.halves")];
  main.append(
    h("div.columns", null, figure, h("aside.stack", null, stationary && longRun(stationary, colourOf), settings(about), alerts(about))),
  );
  if (map) floorMap(figure, map, signal);
  else figure.append(states(about));
  figure.append(sensors);
  for (const sensor of about.sensors) {
    const kind = [sensor.type.replaceAll("_", " "), ...sensor.transform].join(", then ");
    const section = sensors.appendChild(card(sensor.name, kind));
    if (sensor.table) section.append(shadedTable(sensor.table, drawn));
    else if (!sensor.curves) section.append(h("p.small", null, map ? "What it reads depends on the pose." : "It gives no distribution to draw."));
    for (const curve of sensor.curves ?? []) {
      if (sensor.curves.length > 1) section.append(h("h3", null, curve.name));
      densities(section, curve, signal);
    }
    if (sensor.curves) section.append(h("div.key", null, drawn.map((name) => chip(name, colourOf(name)))));
  }
}

function states({ drawn, moves, state_count }) {
  const { unit, matrix } = moves;
  const meaning = unit === "rate" ? "how long each lasts, and what comes next" : "the chance of each move in a step";
  const crowded = matrix.flatMap((row, from) => row.filter((weight, to) => weight > 0 && to !== from)).length > MOST_ARROWS;
  const probs = unit === "rate" ? matrix.map((row, from) => row.map((rate) => (rate > 0 ? -rate / row[from] : 0))) : matrix;
  return card("States", meaning,
    stateDiagram(drawn, moves),
    drawn.length < state_count && h("p.small", null, `These are the ${drawn.length} commonest of ${number(state_count)} states.`),
    crowded && [
      h("p.small", null, `The ${MOST_ARROWS} strongest moves are drawn. Here are all of them, from each row to each column.`),
      shadedTable({ symbols: drawn, probs }, drawn),
    ]);
}

function longRun({ probs, regular }, colourOf) {
  return card("In the long run", "stationary",
    bars(Object.entries(probs), colourOf),
    h("p.small", null, regular
      ? "The share of time in each state, wherever it starts."
      : "The average share of time from the prior. This chain cycles, or has states that it never comes back to."));
}

function settings(about) {
  return card("Settings", h("a", { href: href("", { model: about.model }) }, "Its streams"),
    h("p.small", null, `${about.description[0].toUpperCase()}${about.description.slice(1)}.`),
    facts(
      ["States", number(about.state_count)],
      ["Smoothing lag", counted(about.lag, "step")],
      ["Buffer", counted(about.buffer, "step")],
      ["Stale after", about.stale_after && duration(about.stale_after)],
      ["Fingerprint", h("code", null, about.fingerprint)]));
}

const limitInWords = ({ sensor, under, over }) =>
  `${sensor} is ${[under !== null && `under ${under}`, over !== null && `over ${over}`].filter(Boolean).join(" or ")}`;

function alerts(about) {
  const entries = Object.entries(about.alerts);
  const inWords = (alert) => [
    alert.when.sensor
      ? `When ${limitInWords(alert.when)}`
      : `When the chance of ${alert.when}${alert.within ? ` within ${alert.within}` : ""} is ${percent(alert.above)} or more`,
    alert.for && ` for ${duration(alert.for)}`, alert.after && `, once after each stay in ${alert.after}`, ".", alert.latch && " It stays until acknowledged.",
  ];
  return entries.length > 0 && card("Alerts", null,
    entries.map(([name, alert]) => h("div", null, h("h3", null, name), h("p.small", null, inWords(alert)))));
}

function shadedTable({ symbols, probs }, states) {
  const cell = (probability, index) =>
    h("td", { "--colour": `var(--${stateColour(index)})`, "--filled": `${50 * probability}%` }, percent(probability));
  return h("div.scrolls", null, h("table.compact.shaded", null,
    h("thead", null, h("tr", null, h("th"), symbols.map((symbol) => h("th", { scope: "col" }, symbol)))),
    h("tbody", null, states.map((name, index) =>
      h("tr", null, h("th", { scope: "row" }, chip(name, stateColour(index))), probs[index].map((p) => cell(p, index)))))));
}

function densities(parent, { name, x, y, whole }, signal) {
  const series = y.map((_, index) => ({
    stroke: () => colour(stateColour(index)),
    fill: () => colour(stateColour(index), 0.14),
    width: 2,
    points: { show: whole && x.length <= 40, size: 5 },
  }));
  const options = {
    height: 170,
    padding: [4, 16, 0, 16],
    cursor: { show: false },
    scales: { x: { time: false }, y: { range: (_, __, peak) => [0, 1.05 * peak] } },
    axes: [axis({ whole, grid: false }), { show: false }],
    series: [{}, ...series],
  };
  plot(parent, `What ${name} reads in each state`, options, signal).setData([x, ...y]);
}
