// Adds, tries, changes and removes a model's rules, through the server of `layergate docs --serve --edit`.
function make(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function start(editor) {
  const [form, answer, values, own] = ["form", "#answer", "#values", "#own-rules"].map((part) => editor.querySelector(part));
  const { column, type, effect, save, cancel } = form.elements;
  const [offers, labels] = [new Map(JSON.parse(editor.dataset.offers)), new Map(JSON.parse(editor.dataset.fields))];
  let changing = null;

  async function ask(action, request = {}) {
    const setBusy = (isBusy) => {
      editor.ariaBusy = String(isBusy);
      for (const button of editor.querySelectorAll("button")) button.disabled = isBusy;
    };
    setBusy(true);
    const body = JSON.stringify({ action, model: editor.dataset.model, ...request });
    const said = await fetch(editor.dataset.address, { method: "POST", body })
      .then((response) => response.json())
      .catch(() => ({ error: "The server has stopped. Start it again, and open its new link." }));
    setBusy(false);
    if (!said.error) return said;
    answer.replaceChildren(make("p", { className: "callout bad" }, said.error));
  }

  function showFields(fields) {
    const field = ([name, label]) => name in fields && make("label", {}, label, make("input", { name, value: fields[name] }));
    values.replaceChildren(...[...labels].map(field).filter(Boolean));
    const canSetAside = "mostly" in fields || changing?.quarantine;
    for (const option of effect.options) option.disabled = option.value.includes("quarantine") && !canSetAside;
    if (effect.selectedOptions[0].disabled) effect.selectedIndex = 0;
  }

  function edit(rule) {
    changing = rule;
    form.querySelector("h3").textContent = rule ? `Change: ${rule.sentence}` : "Add a rule";
    editor.querySelector("#subject").hidden = Boolean(rule);
    cancel.hidden = !rule;
    effect.value = rule ? rule.severity + (rule.quarantine ? " quarantine" : "") : "critical";
    showFields(rule ? rule.fields : offers.get(column.value)[type.selectedIndex].fields);
    if (rule) (values.querySelector("input") ?? effect).focus();
  }

  function drafted() {
    const [severity, quarantine] = effect.value.split(" ");
    const typed = [...values.querySelectorAll("input")].map((input) => [input.name, input.name === "regex" ? input.value : input.value.trim()]);
    const settings = { ...Object.fromEntries(typed), severity, quarantine: quarantine ? "true" : "" };
    if (!changing) return { type: type.value, column: column.value, settings };
    const shown = { ...changing.fields, severity: changing.severity, quarantine: changing.quarantine ? "true" : "" };
    return { rule: changing.id, settings: Object.fromEntries(Object.entries(settings).filter(([name, text]) => text !== shown[name])) };
  }

  function table(headings, rows, className) {
    const line = (tag, cells) => make("tr", {}, ...cells.map((cell) => make(tag, {}, cell)));
    const parts = [make("thead", {}, line("th", headings)), make("tbody", {}, ...rows.map((cells) => line("td", cells)))];
    return make("div", { className: "scroll", tabIndex: 0 }, make("table", { className }, ...parts));
  }

  async function tryIt() {
    answer.replaceChildren(make("p", { className: "quiet" }, "Trying it on the published rows…"));
    const trial = await ask("try", drafted());
    if (!trial) return;
    const rows = (days) => days.toReversed().map(({ day, verdict, detail }) => [day, verdict, detail]);
    const [headings, failed] = [["Day", "Verdict", "Found"], trial.days.filter(({ verdict }) => verdict === "failed")];
    const tone = failed.length || trial.summary.startsWith("It would") ? "warn" : "good";
    const parts = [
      make("p", { className: `callout ${tone}` }, `${trial.sentence}. `, make("strong", {}, trial.summary)),
      failed.length > 0 && table(headings, rows(failed), "failed-days"),
      trial.sample.length > 0 && table(trial.sample[0], trial.sample.slice(1), "sample"),
      trial.days.length > 0 && make("details", {}, make("summary", {}, "Every day"), table(headings, rows(trial.days), "")),
    ];
    answer.replaceChildren(...parts.filter(Boolean));
  }

  async function write(action, request) {
    const change = await ask(action, request);
    if (!change) return;
    const line = (text) => make("span", { className: { "+": "good", "-": "bad" }[text[0]] ?? "" }, `${text}\n`);
    edit(null);
    await list();
    answer.replaceChildren(
      make("p", { className: "callout good" }, `Saved. The next build obeys it. Commit this change to ${change.path}:`),
      make("pre", { tabIndex: 0 }, ...change.diff.split("\n").slice(2).map(line)),
    );
  }

  async function list() {
    const suite = await ask("list");
    if (!suite) return own.replaceChildren();
    const action = (text, rule, onclick) => make("button", { type: "button", ariaLabel: `${text} ${rule.sentence}`, onclick }, text);
    const remove = (rule) => confirm(`Remove this rule?\n${rule.sentence}`) && write("remove", { rule: rule.id });
    const item = (rule) =>
      make(
        "li",
        {},
        make("span", {}, `${rule.sentence} `, make("span", { className: "quiet" }, rule.severity)),
        action("Change", rule, () => edit(rule)),
        action("Remove", rule, () => remove(rule)),
      );
    document.getElementById("suite-path").textContent = suite.path;
    own.replaceChildren(...(suite.rules.length ? suite.rules.map(item) : [make("li", { className: "quiet" }, "It has no rule of its own yet.")]));
  }

  column.append(...[...offers.keys()].map((name) => new Option(name || "the whole table", name)));
  column.onchange = () => {
    type.replaceChildren(...offers.get(column.value).map((offer) => new Option(offer.label, offer.type)));
    edit(null);
  };
  type.onchange = cancel.onclick = () => edit(null);
  save.onclick = () => write("save", drafted());
  form.onsubmit = (event) => {
    event.preventDefault();
    tryIt();
  };
  column.onchange();
  list();
}

document.querySelectorAll("#editor").forEach(start);
