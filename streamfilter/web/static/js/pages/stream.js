// One stream: its alerts, its timeline or map, and the buttons that act on it.

import { command, follow, get, link } from "../api.js";
import { floorMap } from "../charts/floor-map.js";
import { timelineChart } from "../charts/timeline.js";
import { h, href, render } from "../dom.js";
import { clock, percent } from "../format.js";
import { age, alertBadge, empty, isQuiet } from "../widgets.js";
import { panels } from "./panels.js";

export function streamPage(main, { model = "", stream = "" }, signal) {
  document.title = `${stream} · streamfilter`;
  const key = { model, stream };
  const [heading, notices, aside] = [h("div.heading"), h("div.stack", { "aria-live": "polite" }), h("aside.stack")];
  const [figure, more] = [h("div.stack"), h("div.thirds")];
  const columns = h("div.columns", { hidden: "" }, h("div.stack", null, figure, more), aside);
  const dialog = resetDialog(stream, () => send({ op: "reset" }));
  main.append(heading, notices, columns, dialog);
  let view, about, chart, chartLife, missing, refused;

  async function send(body) {
    refused = await command(key, body).then(() => null, (error) => error.message);
    draw();
  }

  // The model is fetched once, and again if a reload changes it.
  async function adopt(fingerprint) {
    about = { fingerprint };
    chartLife?.abort();
    const life = (chartLife = new AbortController());
    chart = null;
    const fetched = view.grid ? await get("model", { model }).catch(() => null) : about;
    if (life.signal.aborted) return;
    if (!(about = fetched)) return;
    const until = AbortSignal.any([signal, life.signal]);
    figure.replaceChildren();
    chart = view.grid ? floorMap(figure, about.map, until) : timelineChart(figure, until);
    chart.update(view);
  }

  function draw() {
    const disabled = document.body.dataset.link !== "live";
    const result = view?.result;
    render(heading,
      h("div", null,
        h("p.small", null, h("a", { href: "#/" }, "Streams"), " / ", h("a", { href: href("model", { model }) }, model)),
        h("h1", null, stream)),
      view && h("div.row", null,
        h("span.small", null, view.heard === null ? "No reading yet" : `Heard ${age(view.heard)}`),
        h("button", { disabled, onclick: () => dialog.showModal() }, "Reset…")));
    const acknowledge = (alert) => h("button", { disabled, onclick: () => send({ op: "ack", alert }) }, "Acknowledge");
    render(notices,
      !view && !missing && h("section.card.loading", null, empty("Loading…", "The first look after an install compiles some code.")),
      missing && h("section.card", null, empty("This stream is not here", missing, ". It will appear with its next reading.")),
      view && alertNotices(view, acknowledge),
      refused && h("div.notice", null, h("p", null, h("strong", null, "That was not done: "), refused)));
    columns.hidden = !view;
    if (!view) return;
    columns.classList.toggle("doubted", Boolean(result.stale) || isQuiet(view.heard));
    const { beside, below } = panels(view);
    render(aside, beside);
    render(more, below);
  }

  follow("stream", key, signal, {
    update(next) {
      [view, missing] = [next, null];
      draw();
      if (about?.fingerprint !== view.result.fingerprint) adopt(view.result.fingerprint);
      else chart?.update(view);
    },
    problem({ detail }) {
      [view, missing] = [null, detail];
      draw();
    },
  });
  for (const event of ["status", "lost"]) link.addEventListener(event, draw, { signal });
}

const FAULTS = {
  unexplained: "This sensor's values lie where no state expects them, so the belief may be wrong.",
  silent: "This sensor has stopped reporting, so the belief rests on the others.",
  frozen: "This sensor keeps repeating one value.",
  clock: "This sensor's stamps disagree with their arrival. Check its clock and its time zone.",
};

function alertStatus(name, { risks }) {
  const risk = risks?.[name];
  return risk === undefined ? FAULTS[name.split(":").pop()] ?? "" : `Its risk is now ${percent(risk)}.`;
}

function alertNotices({ result, heard }, acknowledge) {
  const notices = Object.entries(result.alerts ?? {}).map(([name, alert]) => {
    const text = name === "stale"
      ? "Readings have stopped. What is shown is an old belief, not a measurement."
      : `Since ${clock(alert.since)}. ${alertStatus(name, result)}`;
    return h("div.notice", { class: name === "stale" ? "stale" : alert.acknowledged && "acknowledged" },
      alertBadge(name, alert),
      h("p", null, text, alert.acknowledged && " Acknowledged."),
      !alert.acknowledged && acknowledge(name));
  });
  const note = (label, text) => h("div.notice.stale", null, h("span.badge.stale", null, label), h("p", null, text));
  if (!result.stale && isQuiet(heard)) notices.push(note("quiet", `The last reading came ${age(heard)}.`));
  return notices;
}

function resetDialog(stream, reset) {
  const dialog = h("dialog", { "aria-labelledby": "reset-title" },
    h("div.stack", null,
      h("h2", { id: "reset-title" }, `Reset ${stream}?`),
      h("p.soft", null, "It starts again from the prior, as for a new patient. Its belief is dropped and its alerts are cleared. This cannot be undone."),
      h("div.row", null,
        h("button", { autofocus: "", onclick: () => dialog.close() }, "Cancel"),
        h("button.danger", { onclick: () => (dialog.close(), reset()) }, "Reset"))));
  return dialog;
}
