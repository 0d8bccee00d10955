// Draws the figures that the page carries as JSON, and redraws them in place so that a zoom survives.
(() => {
  const CONFIG = { responsive: true, displayModeBar: false, doubleClick: "autosize", showTips: false };
  const FRAME = `<h2></h2><div class="plot" role="img"></div><figcaption></figcaption><div class="actions">
    <button value="xaxis">log x</button><button value="yaxis">log y</button><button value="zoom" aria-pressed="false">Zoom</button>
    <button value="svg">SVG</button><button value="png">PNG</button>
    <button value="csv">Data</button><button value="curl" aria-expanded="false">curl</button></div><pre hidden></pre>`;
  // The rest are drawn when they come near the screen.
  const DRAWN_AT_ONCE = 6;
  // A finger scrolls the page, unless a figure's Zoom is pressed.
  const IS_TOUCHED = matchMedia("(pointer: coarse)").matches;
  const container = document.getElementById("figures");
  const drawn = new Map();
  const near = new WeakSet();
  let drawing = Promise.resolve();

  function themed(layout, element) {
    const { color, borderTopColor: rule, backgroundColor, fontFamily } = getComputedStyle(element);
    const plain = { gridcolor: rule, linecolor: rule, zeroline: false, zerolinecolor: color, automargin: true };
    const axis = (name) => ({ ...plain, ...layout[name], title: { standoff: 8, ...layout[name].title } });
    return {
      font: { color, family: fontFamily },
      paper_bgcolor: backgroundColor,
      plot_bgcolor: backgroundColor,
      margin: { t: 10, r: 15, b: 45, l: 55 },
      legend: { orientation: "h", yanchor: "bottom", y: 1.01, tracegroupgap: 0, maxheight: 0.3, font: { size: 11 }, uirevision: 1 },
      hovermode: "closest",
      dragmode: !IS_TOUCHED || element.querySelector("[value=zoom]").ariaPressed === "true" ? "zoom" : false,
      ...layout,
      annotations: layout.annotations?.map((label) => ({ ...label, bgcolor: backgroundColor })),
      xaxis: axis("xaxis"),
      yaxis: axis("yaxis"),
    };
  }

  function asCsv({ rows }) {
    // A spreadsheet must not run a name as a formula.
    const cell = (value) => typeof value === "string"
      ? `"${value.replace(/^\s*[=+\-@]/, "'$&").replaceAll('"', '""')}"` : value ?? "";
    return rows.map((row) => row.map(cell).join(",")).join("\n");
  }

  function act(element, button) {
    const { figure } = drawn.get(element.id);
    const commands = element.querySelector("pre");
    if (button.value === "zoom" || axes.NAMES.includes(button.value)) {
      button.value === "zoom" ? (button.ariaPressed = button.ariaPressed !== "true") : axes.toggle(figure, button.value);
      drawInTurn();
    } else if (button.value === "curl") {
      const origin = location.protocol === "file:" ? "http://127.0.0.1:8000" : location.origin;
      const line = (path) => `curl -H "Authorization: Bearer $(sweeplaw token)" '${origin}${path}'`;
      commands.textContent = figure.sources.map(line).join("\n");
      button.ariaExpanded = !(commands.hidden = !commands.hidden);
    } else if (button.value === "csv") {
      const href = URL.createObjectURL(new Blob([asCsv(figure)], { type: "text/csv" }));
      Object.assign(document.createElement("a"), { href, download: `${figure.id}.csv` }).click();
    } else {
      const scale = button.value === "png" ? 2 : 1;
      Plotly.downloadImage(element.querySelector(".plot"), { format: button.value, filename: figure.id, scale });
    }
  }

  const watcher = new IntersectionObserver((entries) => {
    const arrivals = entries.filter(({ isIntersecting, target }) => isIntersecting && !drawn.has(target.id));
    arrivals.forEach(({ target }) => near.add(target));
    if (arrivals.length) drawInTurn();
  }, { rootMargin: "100%" });

  function frame(id) {
    const element = Object.assign(document.createElement("figure"), { id, innerHTML: FRAME });
    element.querySelector("[value=zoom]").hidden = !IS_TOUCHED;
    element.querySelectorAll("button").forEach((button) => button.addEventListener("click", () => act(element, button)));
    watcher.observe(element);
    return element;
  }

  async function drawOne(figure, element) {
    const [, plot, caption] = element.children;
    const before = drawn.get(element.id);
    // A first drawing is slow, so the browser gets to show what it has and to answer a click in between.
    if (!before) await new Promise((resume) => setTimeout(resume));
    const { data, layout, hidden } = axes.applied(figure);
    const whole = themed(layout, element);
    const look = JSON.stringify([data, whole, figure.caption, plot.clientWidth]);
    drawn.set(element.id, { figure, look });
    if (look === before?.look) return;
    caption.textContent = figure.caption + (hidden ? ` A log axis cannot show ${hidden} of the points.` : "");
    for (const name of axes.NAMES) {
      const button = element.querySelector(`[value=${name}]`);
      button.hidden = !axes.hasScale(figure.layout[name]);
      button.ariaPressed = !button.hidden && axes.isLog(figure, name);
    }
    await Plotly.react(plot, data, whole, CONFIG);
    axes.thinTicks(plot);
    if (before) return Plotly.Plots.resize(plot);
    plot.on("plotly_relayout", (change) => axes.rememberZoom(figure.id, plot, change));
    plot.on("plotly_afterplot", () => axes.thinTicks(plot));
  }

  async function draw() {
    const figures = JSON.parse(document.getElementById("figure-data").textContent);
    const ids = figures.map(({ id }) => `figure-${id}`);
    for (const stale of [...container.children].filter(({ id }) => !ids.includes(id))) {
      Plotly.purge(stale.querySelector(".plot"));
      drawn.delete(stale.id);
      watcher.unobserve(stale);
      stale.remove();
    }
    // Every frame is in place before any is drawn, since each one changes the others' width.
    const frames = ids.map((id) => document.getElementById(id) ?? frame(id));
    frames.forEach((element, at) => container.children[at] === element || container.insertBefore(element, container.children[at] ?? null));
    for (const [at, figure] of figures.entries()) {
      const [title, plot] = frames[at].children;
      if (title.textContent !== figure.title) title.textContent = plot.ariaLabel = figure.title;
      if (at < DRAWN_AT_ONCE || near.has(frames[at]) || drawn.has(ids[at])) await drawOne(figure, frames[at]);
    }
  }

  const drawInTurn = () => (drawing = drawing.then(draw).catch(reportError));
  drawInTurn();
  document.addEventListener("refreshed", drawInTurn);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawInTurn);
})();
