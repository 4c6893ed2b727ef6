// Filters and sorts the table of models. The address holds the view, so that a link shares it and Back restores it.
const table = document.querySelector(".sortable");
const form = document.getElementById("filters");
const headings = [...table.tHead.rows[0].cells];
const names = headings.map((heading) => heading.textContent);
const rows = [...table.tBodies[0].rows];
const collator = new Intl.Collator(undefined, { numeric: true });
const LISTS = ["Level", "Layer", "Business", "Owner"];

const cell = (row, name) => row.cells[names.indexOf(name)];
const value = (row, name) => cell(row, name).dataset.value ?? cell(row, name).textContent.trim();
const address = () => new URLSearchParams(location.search);

// A shared link can ask for a value that no model has any more. It still gets a control, which shows why no row is left.
function showFilters(view) {
  const boxes = () => [...form.querySelectorAll("[name=State]")];
  for (const state of view.getAll("State").filter((state) => !boxes().some((box) => box.value === state))) {
    const label = Object.assign(document.createElement("label"), { className: "choice" });
    label.append(Object.assign(document.createElement("input"), { type: "checkbox", name: "State", value: state }), ` ${state}`);
    form.querySelector("[role=group]").append(label);
  }
  for (const box of boxes()) box.checked = view.getAll("State").includes(box.value);
  for (const name of ["Model", ...LISTS]) {
    const [control, wanted] = [form.elements[name], view.get(name) ?? ""];
    if (control.options && ![...control.options].some((option) => option.value === wanted)) control.append(new Option(wanted, wanted));
    if (control.value !== wanted) control.value = wanted;
  }
}

function show() {
  const view = address();
  showFilters(view);
  const text = (view.get("Model") ?? "").trim().toLowerCase();
  const fits = (row, name) => !view.get(name) || view.getAll(name).includes(value(row, name));
  for (const row of rows) {
    row.hidden = !(value(row, "Model").toLowerCase().includes(text) && ["State", ...LISTS].every((name) => fits(row, name)));
  }
  form.querySelector("output").value = `${rows.filter((row) => !row.hidden).length} of ${rows.length}`;

  const [by, sign] = [view.get("sort"), view.has("descending") ? -1 : 1];
  const key = (row) => cell(row, by).dataset.order ?? value(row, by);
  for (const heading of headings) heading.ariaSort = heading.textContent !== by ? null : sign > 0 ? "ascending" : "descending";
  table.tBodies[0].append(...(names.includes(by) ? rows.toSorted((a, b) => sign * collator.compare(key(a), key(b))) : rows));
}

function go(view, { replaces = false } = {}) {
  history[replaces ? "replaceState" : "pushState"](null, "", location.pathname + (view.size ? `?${view}` : ""));
  show();
}

for (const name of LISTS) {
  const select = Object.assign(document.createElement("select"), { name, ariaLabel: name });
  const choices = [...new Set(rows.map((row) => value(row, name)))].filter(Boolean);
  if (name !== "Layer") choices.sort();
  select.append(new Option(`Any ${name.toLowerCase()}`, ""), ...choices.map((choice) => new Option(choice, choice)));
  form.querySelector("[type=reset]").before(select);
}

headings.forEach((heading, column) => {
  heading.replaceChildren(Object.assign(document.createElement("button"), { type: "button", textContent: names[column] }));
  heading.addEventListener("click", () => {
    const view = address();
    view.set("sort", names[column]);
    if (heading.ariaSort === "ascending") view.set("descending", "1");
    else view.delete("descending");
    go(view);
  });
});

// The arrow keys lead from the box through the models that it has left.
addEventListener("keydown", (event) => {
  const stops = [form.elements.Model, ...table.querySelectorAll("tbody tr:not([hidden]) .lead a")];
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step || !stops.includes(event.target)) return;
  event.preventDefault();
  stops.at((stops.indexOf(event.target) + step) % stops.length).focus();
});
form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("reset", (event) => {
  event.preventDefault();
  go(new URLSearchParams());
});
form.addEventListener("input", (event) => {
  const order = [...address()].filter(([name]) => name === "sort" || name === "descending");
  const filters = [...new FormData(form)].filter(([, text]) => text);
  const isStillTyping = event.target.name === "Model" && address().has("Model");
  go(new URLSearchParams([...filters, ...order]), { replaces: isStillTyping });
});
addEventListener("popstate", show);
addEventListener("pageshow", show);
show();
