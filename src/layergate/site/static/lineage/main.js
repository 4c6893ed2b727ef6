// Wires the controls to the view, and the view to the page.
const byId = (id) => document.getElementById(id);
const [canvas, world, finder] = ["canvas", "world", "finder"].map(byId);
let view, layout, saving, hasJustChosen;

const camera = new Camera(canvas, world, showSurroundings, (position) => {
  view.camera = position;
  clearTimeout(saving); // browsers limit how often the address may change
  saving = setTimeout(saveCamera, 150);
});

function showSurroundings() {
  showHeadings(byId("headings"), camera, layout);
  showBeyond(byId("beyond"), camera, layout);
}

// A link that names something unknown stays as it is, so that it still says so when it is reloaded or passed on.
function saveCamera() {
  if (saving && !view.unknown.length) history.replaceState(null, "", addressOf(view));
  saving = clearTimeout(saving);
}

function render() {
  const traced = trace(view);
  const keyboardAt = document.activeElement?.dataset?.key;
  const wasInPanel = byId("panel").contains(document.activeElement);
  layout = layoutOf(traced, view.colour);
  byId("notice").hidden = !view.unknown.length;
  byId("notice").replaceChildren(...view.unknown.map((missing) => noticeOf(missing, view)));
  byId("panel").replaceChildren(...panelFor(view, traced, go, restyle));
  byId("panel").scrollTop = 0;
  byId("comparison").hidden = !view.compared.length;
  byId("comparison").replaceChildren(view.compared.length ? comparisonOf(view.compared, restyle) : "");
  for (const name of ["direction", "colour"]) byId(name).value = view[name];
  byId("panel").parentNode.classList.toggle("unfocused", !view.focus);
  const centre = view.focus ?? view.compared.at(-1) ?? NODES.find((node) => TONES.bad.includes(node.state)) ?? NODES[0];
  camera.show(view.camera ?? camera.framing(layout.bounds, layout.places.get(centre)));
  draw(world, view, layout); // last, since the browser sets all its text again for each new scale
  const keyboardTarget = wasInPanel ? byId("panel") : [...world.querySelectorAll(".node")].find((node) => node.dataset.key === keyboardAt);
  keyboardTarget?.focus({ preventScroll: true });
}

function restyle(changes) {
  saveCamera();
  Object.assign(view, { unknown: [], ...changes });
  if (addressOf(view) !== (location.hash || "#")) history.pushState(null, "", addressOf(view));
  render();
}

function go(changes) {
  finder.value = "";
  byId("matches").replaceChildren();
  restyle({ camera: null, all: false, ...changes });
}

function choose(event) {
  const node = BY_KEY.get(event.target.closest(".node")?.dataset.key);
  if (node) event.shiftKey ? restyle({ compared: toggled(view.compared, node), camera: camera.rounded() }) : go({ focus: node, column: WHOLE });
  return Boolean(node);
}

function load() {
  saving = clearTimeout(saving);
  view = readView();
  render();
}

// Choosing a model redraws the page, so the second click of a double click would land on something else.
for (const name of ["mousedown", "click"]) {
  addEventListener(name, (event) => {
    hasJustChosen &&= event.detail > 1;
    if (!hasJustChosen) return saveCamera(); // before a link leaves this view
    event.preventDefault();
    event.stopPropagation();
  }, { capture: true });
}
// The link's own address would replace the view's.
document.querySelector("a.skip").addEventListener("click", (event) => {
  event.preventDefault();
  finder.focus();
});
canvas.addEventListener("click", (event) => (hasJustChosen = camera.dragged < 5 && choose(event)));
canvas.addEventListener("keydown", (event) => event.key === "Enter" && choose(event));
canvas.addEventListener("keyup", (event) => {
  const place = event.key === "Tab" && layout.places.get(BY_KEY.get(event.target.dataset.key));
  if (!place) return;
  camera.move(camera.framing(layout.bounds, place));
  highlight(world, event.target);
});
canvas.addEventListener("pointerover", (event) => highlight(world, event.target));
canvas.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && highlight(world, null));
byId("panel").addEventListener("click", (event) => event.target.closest("a[href^='#']") && scrollTo(0, 0)); // on a phone the drawing is above
finder.addEventListener("input", () => byId("matches").replaceChildren(...matchesFor(finder.value, go)));
finder.addEventListener("keydown", (event) => event.key === "Enter" && byId("matches").querySelector("button")?.click());
finder.parentNode.addEventListener("keydown", (event) => {
  const [stops, step] = [[finder, ...byId("matches").querySelectorAll("button")], { ArrowDown: 1, ArrowUp: -1 }[event.key]];
  if (event.key === "Escape") finder.focus();
  if (!step) return;
  event.preventDefault();
  stops.at((stops.indexOf(event.target) + step) % stops.length).focus();
});
byId("direction").onchange = (event) => go({ direction: event.target.value });
byId("colour").onchange = (event) => restyle({ colour: event.target.value });
byId("zoom-in").onclick = () => camera.zoom(1.25);
byId("zoom-out").onclick = () => camera.zoom(0.8);
byId("fit").onclick = () => camera.move(camera.framing(layout.bounds));
byId("everything").onclick = () => go({ focus: undefined, column: WHOLE });
byId("export").onclick = () => {
  canvas.classList.remove("far"); // the file is read at full size
  element("a", { href: URL.createObjectURL(exported(world, layout.bounds)), download: "lineage.svg" }).click();
  camera.show(camera.position);
};
addEventListener("popstate", load);
load();
