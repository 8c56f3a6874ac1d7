// What every page does: local times, forms that call the API, and keys.

const root = document.body.dataset.root;

for (const time of document.querySelectorAll("time[datetime]")) {
  const date = new Date(time.dateTime);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  const clock = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
  time.title = time.dateTime;
  time.textContent = date.toLocaleString([], { year, month: "short", day: "numeric", ...clock });
}

// A form's fields as JSON. A name that ends in [] is a list: of the boxes ticked, or of what commas separate.
function bodyOf(form, submitter) {
  const body = {};
  for (const field of form.elements) {
    if (!field.name || field.disabled || (field.type === "submit" && field !== submitter)) continue;
    if (!field.name.endsWith("[]")) {
      body[field.name] = field.value;
      continue;
    }
    const list = (body[field.name.slice(0, -2)] ??= []);
    if (field.type !== "checkbox") list.push(...field.value.split(",").map((part) => part.trim()).filter(Boolean));
    else if (field.checked) list.push(field.value);
  }
  return body;
}

async function call(form, submitter) {
  const [method, path] = form.dataset.api.split(" ");
  const reply = await fetch(`${root}/api/v1${path}`, {
    method,
    headers: { "Content-Type": "application/json" },
    body: method === "DELETE" ? undefined : JSON.stringify(bodyOf(form, submitter)),
  });
  const result = await reply.json().catch(() => ({}));
  if (reply.ok) return result;
  throw new Error(result.detail ?? `The server answered ${reply.status}.`);
}

// <form data-api="POST /labels" data-then="/next/{id}"> calls the API, then goes on, or else shows this page anew.
document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.api) return;
  event.preventDefault();
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  form.ariaBusy = "true";
  try {
    const result = await call(form, event.submitter);
    if (form.dataset.then) location.assign(root + form.dataset.then.replace("{id}", encodeURIComponent(result.id)));
    else location.reload();
  } catch (error) {
    Object.assign(document.getElementById("problem"), { textContent: error.message, hidden: false });
    form.ariaBusy = null;
  }
});

// The Back button may bring a page back just as it was left.
addEventListener("pageshow", () => {
  for (const form of document.querySelectorAll("form[aria-busy]")) form.ariaBusy = null;
});

// Filters live in the URL, so keep the empty ones out of it.
document.addEventListener("formdata", ({ formData }) => {
  for (const [name, value] of [...formData]) if (value === "") formData.delete(name);
});

if (matchMedia("(max-width: 640px)").matches) document.querySelector(".search details")?.removeAttribute("open");

document.addEventListener("keydown", (event) => {
  const typing = event.target.closest("input, textarea, select") || (event.key === "Enter" && event.target.closest("a, button, summary"));
  if (typing || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  document.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key)}" i]`)?.click();
});

// <p data-await="/path"> waits for something: the page is shown anew once the API lists an item, or ends an acceptance.
const awaited = document.querySelector("[data-await]")?.dataset.await;
if (awaited) {
  setInterval(async () => {
    const result = await fetch(`${root}/api/v1${awaited}`).then((reply) => reply.json()).catch(() => ({}));
    if (result.items?.length || result.accepting === false) location.reload();
  }, 1500);
}
