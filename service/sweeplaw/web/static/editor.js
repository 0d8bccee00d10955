// The spec's editor: errors at their line, completion from the catalog, and a draft that outlasts the page.
(() => {
  const { EditorView, HighlightStyle, setDiagnostics, tags } = CodeMirror;
  const [holder, start, form] = ["editor", "start", "submitting"].map((id) => document.getElementById(id));
  const original = holder.dataset.spec;
  const latest = `${document.body.dataset.user}: start`;
  const draft = `${document.body.dataset.user}: draft of ${start.value}`;
  // Without a start in its address, the page goes back to what was last being written.
  const unfinished = !new URL(location).searchParams.has("start") && localStorage.getItem(latest);
  if (unfinished && unfinished !== start.value) return location.replace(`?start=${encodeURIComponent(unfinished)}`);

  let words;
  async function complete(context) {
    const word = context.matchBefore(/[\w-]*/);
    if (word.from === word.to && !context.explicit) return null;
    words ??= await (await page.call("GET", "/new/words"))?.json();
    const { path, key } = placeAfter(context.state.sliceDoc(0, word.from));
    const parent = path[0] === "parameters" && path[1] ? "parameters.*" : path.join(".");
    const named = key === "value" || key === "values" ? path.at(-1) : key;
    const choices = key ? words?.values[named] : words?.keys[parent];
    const options = Object.entries(choices ?? {}).map(([label, info]) => ({ label, info: info || undefined, apply: key ? label : `${label}: ` }));
    return { from: word.from, options, validFor: /^[\w-]*$/ };
  }

  // The keys above the cursor, by indentation and by braces, and the key whose value it is in.
  function placeAfter(text) {
    const open = [];
    let braces = 0;
    for (const line of text.split("\n")) {
      const indent = line.search(/\S|$/);
      const isItem = /^\s*(-|#)/.test(line) || (!line.trim() && !text.endsWith(`\n${line}`));
      while (!braces && !isItem && open.length && open.at(-1).indent >= indent) open.pop();
      for (const [, key, sign] of line.replace(/#.*|\[[^\]]*\]|\[.*|"[^"]*"/g, "").matchAll(/([\w.-]+):|([{},])/g)) {
        if (key) open.push({ key, indent, braces });
        while (sign && sign !== "{" && braces && open.at(-1)?.braces === braces) open.pop();
        braces += { "{": 1, "}": -1 }[sign] ?? 0;
      }
    }
    const isValue = /(:\s*(\[[^\]]*)?|^\s*-\s+)$/.test(text.slice(text.lastIndexOf("\n") + 1));
    const path = open.map(({ key }) => key);
    return { key: isValue ? path.pop() : null, path };
  }

  async function check() {
    const spec = text();
    const shown = await (await page.call("POST", "/new/preview", spec))?.text();
    if (!shown || spec !== text()) return;
    // The server has escaped it.
    document.getElementById("preview").innerHTML = shown;
    const problem = document.querySelector("#preview [data-line]");
    const { doc } = view.state;
    const line = problem?.dataset.line && doc.line(Math.min(problem.dataset.line, doc.lines));
    const marks = line ? [{ from: line.from, to: line.to, severity: "error", message: problem.textContent }] : [];
    view.dispatch(setDiagnostics(view.state, marks));
    if (line && !problem.textContent.includes(`line ${line.number}`)) problem.prepend(`Line ${line.number}: `);
  }

  function forget() {
    localStorage.removeItem(draft);
    if (localStorage.getItem(latest) === start.value) localStorage.removeItem(latest);
  }

  const checkSoon = debounced(check);
  function edited() {
    if (text() === original) forget();
    else Object.assign(localStorage, { [draft]: text(), [latest]: start.value });
    document.getElementById("edited").hidden = text() === original;
    form.dispatchEvent(new Event("input"));
    checkSoon();
  }

  const colours = HighlightStyle.define([
    { tag: tags.definition(tags.propertyName), color: "var(--accent)" },
    { tag: tags.comment, color: "var(--quiet)" },
    { tag: tags.string, color: "var(--good)" },
  ]);
  const view = new EditorView({
    parent: holder,
    doc: localStorage.getItem(draft) ?? original,
    extensions: [
      CodeMirror.minimalSetup,
      CodeMirror.lineNumbers(),
      CodeMirror.lintGutter(),
      CodeMirror.yaml(),
      CodeMirror.syntaxHighlighting(colours),
      CodeMirror.autocompletion({ override: [complete], icons: false }),
      EditorView.lineWrapping,
      EditorView.contentAttributes.of({ "aria-label": "Spec" }),
      EditorView.updateListener.of(({ docChanged }) => docChanged && edited()),
    ],
  });
  const text = () => view.state.doc.toString();

  document.getElementById("edited").hidden = text() === original;
  document.getElementById("discard").onclick = () => view.dispatch({ changes: { from: 0, to: view.state.doc.length, insert: original } });
  document.addEventListener("change", ({ target }) => target.id === "start" && page.leave(`?start=${encodeURIComponent(target.value)}`));
  document.addEventListener("refreshed", ({ detail }) => detail.wasAway && check());
  makesASweep(form, () => ["/api/v1/sweeps", text()], forget);
  check();
})();
