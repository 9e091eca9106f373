// Conveniences only: the forms work without this, and every figure comes from the server.

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);
const UNREACHABLE = "Prodroma is not answering. Start it again, and open the link that it prints.";
const PAUSE_IN_TYPING = 150;
const PAUSE_IN_CHOOSING = 400;
const BETWEEN_POLLS = 500;

function problem(words) {
  return Object.assign(document.createElement("p"), { className: "problem", textContent: words });
}

// The field that a refusal points to, shown even if it is folded away.
function markRefused() {
  const link = document.querySelector('.problem a[href^="#"]');
  const field = link && byId(link.hash.slice(1));
  all("[aria-invalid], [data-invalid]").forEach((each) => {
    each.removeAttribute("aria-invalid");
    each.removeAttribute("data-invalid");
  });
  field?.setAttribute(field.matches("input, select, textarea") ? "aria-invalid" : "data-invalid", "true");
  for (let fold = field?.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
}

const queryOf = (form) => new URLSearchParams(new FormData(form));

const partOf = async (reply) => new DOMParser().parseFromString(await reply.text(), "text/html");

// A part that is slow to work out is asked for once the form has come to rest.
function fillLater(part) {
  const link = [...part.childNodes];
  part.replaceChildren(Object.assign(document.createElement("p"), { className: "for muted", textContent: "Searching…" }));
  setTimeout(async () => {
    if (!part.isConnected) return;
    const page = await fetch(part.dataset.later).then(partOf, () => null);
    const found = page?.getElementById(part.id) ?? page?.querySelector(".problem");
    if (found) part.replaceWith(found);
    else part.replaceChildren(...link);
  }, PAUSE_IN_TYPING);
}

// Sends the form, and puts the reply's result in place of the page's. Only the latest reply counts.
function updater(form, extra = {}) {
  const result = byId("result");
  const sending = () => new URLSearchParams([...queryOf(form), ...Object.entries(extra)]);
  let latest = 0;
  return async () => {
    const mine = ++latest;
    const query = sending();
    if (form.method === "get") history.replaceState(null, "", `${form.action}?${query}`);
    let nodes;
    try {
      const { result: address } = form.dataset;
      const page = await partOf(await (address ? fetch(`${address}?${query}`) : fetch(form.action, { method: "POST", body: query })));
      nodes = page.getElementById("result")?.childNodes ?? [page.querySelector(".problem")];
    } catch {
      nodes = [problem(UNREACHABLE)];
    }
    if (mine !== latest) return;
    result.replaceChildren(...nodes);
    result.ariaBusy = query.toString() !== sending().toString();
    all("[data-later]", result).forEach(fillLater);
    markRefused();
    byId("announcer").textContent = result.querySelector("[data-headline]:not([role])")?.innerText ?? "";
  };
}

// Once a result is on show it follows the form, so that it never stands beside other values.
function keepLive(form) {
  const result = byId("result");
  const update = updater(form);
  let isLive = form.dataset.live === "now" || result.querySelector("[data-headline]") !== null;
  let timer;
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    clearTimeout(timer);
    isLive = true;
    await update();
    if (result.offsetLeft === form.offsetLeft) result.focus();
    else if (result.getBoundingClientRect().top < 0) result.scrollIntoView();
  });
  form.addEventListener("input", (event) => {
    clearTimeout(timer);
    if (isLive) timer = setTimeout(update, event.target.type === "text" ? PAUSE_IN_TYPING : 0);
  });
}

// The numbers of people follow a question as it is built, and the server keeps it.
function keepCounting(form) {
  // An old run that is only looked at must not replace the question that was being built.
  const like = new URLSearchParams(location.search).get("like");
  const extra = like ? { preview: "on", like } : { preview: "on" };
  const update = updater(form, extra);
  let timer;
  all("[data-unless-live]").forEach((button) => button.remove());
  form.addEventListener("input", () => {
    // From here on, a reload shows the question as it was left, and not the run that it began from.
    history.replaceState(null, "", form.action);
    delete extra.like;
    byId("result").ariaBusy = true;
    clearTimeout(timer);
    timer = setTimeout(update, PAUSE_IN_CHOOSING);
  });
  form.addEventListener("submit", () => clearTimeout(timer));
  const isBlank = all("select[name=marker], select[name=model]", form).some((each) => !each.value);
  if (!isBlank && !byId("result").querySelector("[data-headline]")) update();
}

function sendCopy(input) {
  input.form.addEventListener("submit", () => (input.value = queryOf(byId(input.dataset.copyOf))));
}

// A blank copy of the last visit's fields, with the next number.
function addVisits(button) {
  button.hidden = false;
  button.addEventListener("click", () => {
    const last = button.previousElementSibling;
    const next = last.cloneNode(true);
    const number = all(".visit", button.form).length + 1;
    const renumbered = (text) => text.replace(/\d+/, number);
    next.querySelector("legend").textContent = renumbered(next.querySelector("legend").textContent);
    all("label", next).forEach((label) => (label.htmlFor = renumbered(label.htmlFor)));
    for (const input of all("input", next)) {
      Object.assign(input, { id: renumbered(input.id), name: renumbered(input.name), value: "" });
    }
    last.after(next);
    next.querySelector("input").focus();
  });
}

function joinSlider(slider) {
  const box = byId(slider.dataset.for);
  const follow = () => (slider.value = parseFloat(box.value.replace(",", ".")) || slider.min);
  slider.addEventListener("input", () => (box.value = slider.value));
  box.addEventListener("input", follow);
  slider.hidden = false;
  follow();
}

function showWhenChosen(part) {
  const form = part.closest("form");
  const { shownBy, shownAt } = part.dataset;
  const update = () => {
    const value = form.elements[shownBy].value;
    part.hidden = shownAt === undefined ? !value : !shownAt.split(" ").includes(value);
  };
  form.addEventListener("input", update);
  addEventListener("pageshow", update);
  update();
}

function refuseLargeFiles(input) {
  input.addEventListener("change", () => {
    const size = [...input.files].reduce((sum, file) => sum + file.size, 0);
    const words = `That is more than ${input.dataset.limitWords}, the limit here.`;
    input.setCustomValidity(size > input.dataset.limit ? words : "");
    input.reportValidity();
  });
}

function showBusy(form) {
  const button = [...form.elements].find((each) => each.matches("button:not([type])"));
  const words = button.textContent;
  const set = (disabled, textContent) => Object.assign(button, { disabled, textContent });
  form.addEventListener("submit", () => set(true, form.dataset.busy));
  addEventListener("pageshow", () => set(false, words));
}

async function followRun(bar) {
  let status;
  try {
    status = await (await fetch(bar.dataset.follow)).json();
  } catch {
    return byId("doing").replaceChildren(UNREACHABLE);
  }
  if (status.state !== "running") return location.reload();
  const { done, total } = status;
  if (total) {
    Object.assign(bar, { max: total, value: done });
    byId("doing").textContent = done < total ? `${done} of ${total} fits` : "Writing the report…";
  }
  setTimeout(followRun, BETWEEN_POLLS, bar);
}

function tryRoute(form) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const request = { method: form.dataset.method };
    const query = new URLSearchParams();
    let path = form.dataset.try;
    for (const [field, value] of new FormData(form)) {
      const [place, name] = field.split(":");
      if (place === "path") path = path.replace(`{${name}}`, encodeURIComponent(value || "-"));
      if (place === "query" && value) query.set(name, value);
      if (place === "upload") (request.body = new FormData()).set(name, value);
      if (place === "body") Object.assign(request, { body: value, headers: { "content-type": "application/json" } });
    }
    const shown = form.querySelector("pre");
    try {
      const reply = await fetch(`${path}?${query}`, request);
      const isJson = reply.status !== 204 && reply.headers.get("content-type")?.includes("json");
      const text = isJson ? JSON.stringify(await reply.json(), null, 1) : await reply.text();
      shown.textContent = `${reply.status}\n${text}`;
    } catch {
      shown.textContent = UNREACHABLE;
    }
    shown.hidden = false;
  });
}

all("input[data-for]").forEach(joinSlider);
all("[data-later]").forEach(fillLater);
all("[data-add-visit]").forEach(addVisits);
all("form[data-live]").forEach(keepLive);
all("form[data-preview]").forEach(keepCounting);
all("[data-copy-of]").forEach(sendCopy);
all("[data-shown-by]").forEach(showWhenChosen);
all("input[data-limit]").forEach(refuseLargeFiles);
all("form[data-busy]").forEach(showBusy);
all("progress[data-follow]").forEach((bar) => followRun(bar));
all("form[data-try]").forEach(tryRoute);
markRefused();
document.querySelector(".problem")?.scrollIntoView({ block: "nearest" });

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-print]")) print();
});
