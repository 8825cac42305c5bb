// The head of the page: how the run stands, and what was asked of it.

// These options are texts, with a line each. The rest share one.
const TEXTS = ["command", "prompt", "check", "judge", "setup"];

function optionsLine(options) {
  const written = ([name, value]) =>
    element("code", "option", element("span", "quiet", name), value !== true && ` ${[value].flat().join(", ")}`);
  return Object.entries(options).flatMap((option) => [written(option), " "]);
}

function showHeader() {
  const started = new Date(run.created_at).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  const state = run.stop_reason
    ? `Stopped (${spoken(run.stop_reason)})`
    : run.state[0].toUpperCase() + run.state.slice(1);
  const leftOut = items.filter(isLeftOut).length;
  $("#about").append(dotted([`par5 run ${run.id}`, run.folder, started]));
  $("#verdict").append(`${state}: ${number(run.counts.ok)} of ${plural(items.length, "item")} ok`);
  if (leftOut) $("#verdict").append(`, ${number(leftOut)} left out of the merge`);
  document.title = `${$("#verdict").textContent} · par5 run ${run.id}`;

  const { output_schema: schema, ...options } = run.options;
  const asked = TEXTS.filter((name) => name in options).map((name) => [name, element("pre", "", options[name])]);
  for (const name of TEXTS) delete options[name];
  if (schema) asked.push(["schema", fold("", "JSON Schema", false, element("pre", "", schema))]);
  if (Object.keys(options).length) asked.push(["options", optionsLine(options)]);
  $("#asked").append(...terms(asked));
  $("#notes").append(...run.notes.map((note) => element("li", "", note)));
}
