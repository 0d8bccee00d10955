// What the controls do: change the view's address, or call the REST API.
function debounced(work) {
  let timer;
  return (...values) => {
    clearTimeout(timer);
    timer = setTimeout(work, 250, ...values);
  };
}

// A form that makes a sweep. Sending the same form again gives the same sweep, even if the first answer was lost.
function makesASweep(form, request, done = () => {}) {
  const freshKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
  let key = freshKey();
  form.addEventListener("input", () => (key = freshKey()));
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const button = form.querySelector("button.main");
    if (button.disabled) return;
    button.disabled = true;
    const response = await page.call("POST", ...request(), { "Idempotency-Key": key });
    if (!response) return (button.disabled = false);
    done();
    page.leave(`/sweeps/${(await response.json()).id}`);
  });
}

(() => {
  // Longer than a double click, whose second half would land on the button that takes this one's place.
  const DOUBLE_CLICK_MILLISECONDS = 700;

  // Only what was edited is sent, so that a change from elsewhere to the rest stays.
  async function save(form) {
    const edited = [...form.elements].filter((each) => each.name && each.value !== each.defaultValue);
    const valueOf = ({ type, value }) => (type !== "number" ? value : value === "" ? null : Number(value));
    const changes = Object.fromEntries(edited.map((each) => [each.name, valueOf(each)]));
    if (!edited.length || (await page.call("PATCH", form.dataset.patch, JSON.stringify(changes)))) {
      form.closest("details").open = false;
      page.change(() => {});
    }
  }

  async function addUser(form) {
    const body = JSON.stringify({ name: form.user.value.trim() });
    form.reset();
    const user = await (await page.call("POST", "/api/v1/users", body))?.json();
    if (!user) return;
    const textContent = `The token of ${user.name}, which is shown only now:\n${user.token}`;
    Object.assign(document.getElementById("token"), { textContent, hidden: false });
    page.change(() => {});
  }

  function valueOf(box) {
    const fields = [...box.querySelectorAll("select, input:not([type=checkbox]), input:checked")];
    return fields.flatMap((field) => {
      const key = field.closest("[data-key]")?.dataset.key;
      // A comma in double quotes is text.
      const values = field.value.match(/(?:"(?:[^"\\]|\\.)*"|[^,])+/g) ?? [];
      return key ? values.filter((each) => each.trim()).map((each) => `${key}:${each.trim()}`) : [field.value];
    }).join(",");
  }

  function apply(box) {
    const [name, value] = [box.dataset.option, valueOf(box)];
    const voided = [...document.querySelectorAll(`[data-follows~="${name}"]`)].map((each) => each.dataset.option);
    page.change((query) => {
      for (const stale of ["page", "cursor", "zoom", ...voided]) query.delete(stale);
      // For some, empty means none, where missing means the sweep's own.
      value || "mayBeEmpty" in box.dataset ? query.set(name, value) : query.delete(name);
    });
  }

  document.addEventListener("click", ({ target, detail: clicks }) => {
    const button = target.closest("button");
    const { post, body, set, delete: doomed } = button?.dataset ?? {};
    if (target.id === "report") target.search = location.search;
    if (set) page.change((query) => (button.value ? query.set(set, button.value) : query.delete(set)));
    if (post && clicks < 2) {
      const act = async () => (await page.call("POST", post, body)) ? page.change(() => {}) : page.refresh();
      page.holding(() => Promise.all([act(), page.pause(DOUBLE_CLICK_MILLISECONDS)]));
    }
    if (doomed && clicks < 2 && confirm(button.dataset.confirm)) {
      page.holding(async () => (await page.call("DELETE", doomed)) && page.leave(button.dataset.then));
    }
  });

  document.addEventListener("change", ({ target }) => {
    const { toggle } = target.dataset;
    if (toggle) page.change((query) => query[target.checked ? "append" : "delete"](toggle, target.value));
    if (target.matches("[data-option] :not([type=search])")) apply(target.closest("[data-option]"));
  });

  const search = debounced(apply);
  document.addEventListener("input", ({ target }) => target.type === "search" && search(target.closest("[data-option]")));

  document.addEventListener("submit", (event) => {
    const form = event.target;
    // A draft may hold secrets.
    if (form.id === "leaving") return localStorage.clear();
    event.preventDefault();
    if (form.dataset.patch) save(form);
    if (form.id === "adding") addUser(form);
  });

  // What the suggested runs would cost, asked once for each suggestion.
  let cost = {};
  function showCost() {
    const line = document.getElementById("cost");
    if (!line) return;
    const { preview, body } = line.dataset;
    if (cost.of !== preview + body) {
      const own = (cost = { of: preview + body, text: cost.text ?? "" });
      page.call("POST", preview, body).then(async (response) => {
        own.text = (await response?.text()) ?? "";
        showCost();
      });
    }
    line.textContent = cost.text;
  }
  showCost();
  document.addEventListener("refreshed", showCost);
})();
