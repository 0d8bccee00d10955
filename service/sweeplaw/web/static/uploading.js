// Shows how an uploaded table would be read, and lets each column's role be changed.
(() => {
  const [form, columns] = ["importing", "columns"].map((id) => document.getElementById(id));
  const ONE_COLUMN_ONLY = ["objective", "step", "state"];
  const chosen = new Map();
  let latest = 0;

  function request(path) {
    const { file, ...options } = Object.fromEntries(new FormData(form));
    const query = new URLSearchParams({ ...options, name: file.name, roles: JSON.stringify(Object.fromEntries(chosen)) });
    return [`${path}?${query}`, file];
  }

  form.addEventListener("change", async ({ target }) => {
    const { column } = target.dataset;
    if (target.name === "file" || target.name === "sheet") chosen.clear();
    if (column !== undefined) {
      for (const [other, role] of chosen) role === target.value && ONE_COLUMN_ONLY.includes(role) && chosen.delete(other);
      target.value ? chosen.set(column, target.value) : chosen.delete(column);
    }
    const turn = ++latest;
    const response = form.file.files.length ? await page.call("POST", ...request("/new/table")) : null;
    const shown = (await response?.text()) ?? "";
    // The server has escaped it.
    if (turn === latest) page.morph(columns, shown);
  });

  makesASweep(form, () => request("/api/v1/imports"));
})();
