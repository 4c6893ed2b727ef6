// Wires the controls to the view, and the view to the page.
const byId = (id) => document.getElementById(id);
const [canvas, world, search] = ["canvas", "world", "search"].map(byId);
let view, layout, saving;

const camera = new Camera(canvas, world, (position) => {
  view.camera = position;
  clearTimeout(saving); // browsers limit how often the address may change
  saving = setTimeout(() => history.replaceState(null, "", addressOf(view)), 150);
});

function render() {
  const traced = trace(view);
  const keyboardAt = document.activeElement?.dataset?.key;
  layout = draw(world, view, traced.shown);
  byId("panel").replaceChildren(...panelFor(view, traced, go, restyle));
  byId("comparison").hidden = !view.compared.length;
  if (view.compared.length) byId("comparison").replaceChildren(comparisonOf(view.compared, restyle));
  for (const name of ["direction", "colour"]) byId(name).value = view[name];
  byId("panel").parentNode.classList.toggle("unfocused", !view.focus);
  const centre = view.focus ?? NODES.find((node) => TONES.bad.includes(node.state)) ?? NODES[0];
  camera.show(view.camera ?? camera.framing(layout.bounds, layout.places.get(centre)));
  [...world.querySelectorAll(".node")].find((node) => node.dataset.key === keyboardAt)?.focus();
}

function restyle(changes) {
  Object.assign(view, changes);
  history.pushState(null, "", addressOf(view));
  render();
}

function go(changes) {
  search.value = "";
  byId("matches").replaceChildren();
  restyle({ camera: null, all: false, ...changes });
}

function choose(event) {
  const node = BY_KEY.get(event.target.closest(".node")?.dataset.key);
  if (node) event.shiftKey ? restyle({ compared: toggled(view.compared, node) }) : go({ focus: node, column: "" });
}

function load() {
  view = readView();
  render();
}

canvas.addEventListener("click", (event) => camera.dragged < 5 && choose(event));
canvas.addEventListener("keydown", (event) => event.key === "Enter" && choose(event));
canvas.addEventListener("keyup", (event) => {
  const place = event.key === "Tab" && layout.places.get(BY_KEY.get(event.target.dataset.key));
  if (place) camera.move(camera.framing(layout.bounds, place));
});
search.addEventListener("input", () => byId("matches").replaceChildren(...matchesFor(search.value, go)));
search.addEventListener("keydown", (event) => event.key === "Enter" && byId("matches").querySelector("button")?.click());
byId("direction").onchange = (event) => go({ direction: event.target.value });
byId("colour").onchange = (event) => restyle({ colour: event.target.value });
byId("zoom-in").onclick = () => camera.zoom(1.25);
byId("zoom-out").onclick = () => camera.zoom(0.8);
byId("fit").onclick = () => camera.move(camera.framing(layout.bounds));
byId("everything").onclick = () => go({ focus: undefined, column: "" });
byId("export").onclick = () => element("a", { href: URL.createObjectURL(exported(world, layout.bounds)), download: "lineage.svg" }).click();
addEventListener("popstate", load);
load();
