"use strict";
const all = (selector) => [...document.querySelectorAll(selector)];
const form = document.getElementById("filters");
const findings = all(".finding");
// The index's rows and the chart's bars follow the finding that they link to.
const followers = all("[data-for]").map((element) => [element, document.getElementById(element.dataset.for)]);
const texts = new Map();

function textOf(finding) {
  if (!texts.has(finding)) texts.set(finding, finding.textContent.toLowerCase());
  return texts.get(finding);
}

function filter() {
  const words = form.elements.search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const chosen = all("#filters select").filter((select) => select.value);
  for (const finding of findings) {
    finding.hidden = !(
      chosen.every((select) => finding.dataset[select.name].split(" ").includes(select.value)) &&
      words.every((word) => textOf(finding).includes(word))
    );
  }
  for (const [element, finding] of followers) element.classList.toggle("out", finding.hidden);
  for (const section of all(".list")) section.hidden = !section.querySelector(".finding:not([hidden])");
  const shown = findings.filter((finding) => !finding.hidden).length;
  form.querySelector("output").textContent = `${shown} of ${findings.length} shown`;
}

function reveal(hash) {
  const target = document.getElementById(hash.slice(1));
  if (!target || !target.matches(".finding")) return;
  if (target.hidden) {
    form.reset();
    filter();
  }
  target.open = true;
  target.scrollIntoView();
}

async function copy(button) {
  const code = button.parentElement.querySelector("code");
  let done = true;
  try {
    await navigator.clipboard.writeText(code.textContent);
  } catch {
    // A page on plain HTTP, or in a CI service's frame, has no clipboard.
    getSelection().selectAllChildren(code);
    done = document.execCommand("copy");
  }
  button.textContent = done ? "Copied" : "Press Ctrl-C";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

function click(event) {
  const control = event.target.closest("a, button");
  if (!control) return;
  if (control.matches(".copy")) copy(control);
  else if (control.matches("#collapse, #expand")) {
    for (const finding of findings) finding.open = control.id === "expand" && !finding.hidden;
  } else if (control.hash === location.hash) reveal(location.hash); // no hashchange would follow
}

if (form) {
  document.body.classList.add("live");
  form.addEventListener("input", filter);
  form.addEventListener("change", filter);
  form.addEventListener("reset", () => setTimeout(filter));
  form.addEventListener("submit", (event) => event.preventDefault());
  addEventListener("click", click);
  addEventListener("hashchange", () => reveal(location.hash));
  filter();
  reveal(location.hash);
}
