// What every page does: keep its state in the address, copy commands, follow a run's progress.
"use strict";

const POLL_MS = 2000;

/** Changes parameters of the address without adding to the browser's history. */
function remember(changes, address = new URL(location.href)) {
  for (const [name, value] of Object.entries(changes)) {
    if (value) address.searchParams.set(name, value);
    else address.searchParams.delete(name);
  }
  if (location.protocol !== "file:") history.replaceState(null, "", address);
}

function keepOpenRows() {
  const wanted = (new URL(location.href).searchParams.get("open") ?? "").split(" ");
  const rows = wanted.map((id) => document.getElementById(id)).filter((row) => row?.matches("details.row"));
  for (const row of rows) row.open = true;
  if (location.hash) showLinkedRow();
  else rows[0]?.scrollIntoView();
  addEventListener("hashchange", showLinkedRow);
  document.addEventListener("toggle", ({ target }) => target.matches("details.row") &&
    remember({ open: [...document.querySelectorAll("details.row[open]")].map((row) => row.id).join(" ") }), true);
}

/** A fragment does not reach the server, which alone knows the page of a row that is not here. */
function showLinkedRow() {
  const id = location.hash.slice(1), row = document.getElementById(id);
  if (row?.matches("details.row")) {
    row.open = true;
    row.scrollIntoView();
  } else if (/^(row|result)-\d+$/.test(id) && location.protocol !== "file:") {
    const address = Object.assign(new URL(location.href), { hash: "" });
    address.searchParams.set("open", id);
    location.replace(address);
  }
}

/** Takes the parts marked `data-live` from the server again. A row that is here stays as it is. */
async function refresh() {
  const page = new DOMParser().parseFromString(await (await fetch(location.href)).text(), "text/html");
  for (const part of page.querySelectorAll("[data-live]")) {
    for (const row of part.querySelectorAll("details.row")) row.replaceWith(document.getElementById(row.id) ?? row);
    document.getElementById(part.id)?.replaceWith(part);
  }
}

/** A typed note stays in the tab until the server has stored it. */
function keepDraft(form) {
  const key = `note ${form.dataset.draft}`;
  if (sessionStorage.getItem(key)?.trim() === form.dataset.stored) sessionStorage.removeItem(key);
  form.note.value ||= sessionStorage.getItem(key) ?? "";
  form.note.addEventListener("input", () => sessionStorage.setItem(key, form.note.value));
}

async function copy(button) {
  const code = button.previousElementSibling;
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {  // there is no clipboard over plain HTTP
    getSelection().selectAllChildren(code);
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

async function follow(panel) {
  const status = panel.querySelector("[role=status]");
  try {
    const run = await (await fetch(panel.dataset.progress)).json();
    const counted = `${run.done.toLocaleString("en")} of ${run.planned.toLocaleString("en")} cases`;
    Object.assign(panel.querySelector("progress"), { max: run.planned || 1, value: run.done });
    status.textContent = counted + (run.tally && `: ${run.tally}`);
    const listed = String(run.done - (run.counts.pass ?? 0));
    if (listed !== panel.dataset.listed) await refresh();
    panel.dataset.listed = listed;
    const typing = [...document.querySelectorAll("input[name=note]")].some((input) => input.value);
    if (run.state !== "running" && !typing) return location.reload();
  } catch {
    status.textContent = "The server does not answer; trying again";
  }
  setTimeout(follow, POLL_MS, panel);
}

keepOpenRows();
for (const panel of document.querySelectorAll("[data-progress]")) setTimeout(follow, POLL_MS, panel);

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-copy]")) copy(target);
  if (target.matches(".triage button")) target.form.note.required = "needs" in target.dataset;
  for (const menu of document.querySelectorAll("details.menu[open]")) menu.open = menu.contains(target);
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, select")) {
    event.preventDefault();
    search.select();
  }
  if (event.key === "Escape") document.querySelector("details.menu[open]")?.removeAttribute("open");
});

for (const form of document.querySelectorAll("form[data-draft]")) keepDraft(form);
