"use strict";
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

// A picture's bytes are in the file once, at its first use.
for (const image of all("img[data-same]")) image.src = document.getElementById(image.dataset.same).src;

for (const section of all("main > section")) {
  const link = document.createElement("a");
  link.href = `#${section.id}`;
  link.textContent = section.querySelector("h2").textContent;
  document.querySelector("nav")?.append(link);
}

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const rising = heading.getAttribute("aria-sort") !== "ascending";
  const collator = new Intl.Collator(undefined, { numeric: true });
  const compare = (first, second) => {
    const [a, b] = [first, second].map((row) => row.cells[heading.cellIndex]);
    return a.dataset.value - b.dataset.value || collator.compare(a.textContent, b.textContent);
  };
  for (const each of heading.parentElement.cells) each.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", rising ? "ascending" : "descending");
  body.append(...[...body.rows].sort((a, b) => (rising ? compare(a, b) : compare(b, a))));
}

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-opens]")) document.getElementById(target.dataset.opens).showModal();
  // A click on the backdrop lands on the dialog itself.
  else if (target.matches("dialog, .close")) target.closest("dialog").close();
  else if (target.matches(".rows thead button")) sortBy(target.parentElement);
});

// A matrix is one stop for the Tab key; the arrow keys move among its filled cells.
for (const matrix of all(".matrix")) {
  const buttons = all("button", matrix);
  const column = (button) => button.parentElement.cellIndex;
  const stopAt = (current) => buttons.forEach((each) => (each.tabIndex = each === current ? 0 : -1));
  stopAt(buttons[0]);
  matrix.addEventListener("focusin", ({ target }) => stopAt(target));
  matrix.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 }[event.key];
    if (!step) return;
    event.preventDefault();
    const vertical = event.key === "ArrowUp" || event.key === "ArrowDown";
    const line = vertical ? buttons.filter((each) => column(each) === column(event.target)) : buttons;
    line[line.indexOf(event.target) + step]?.focus();
  });
}
